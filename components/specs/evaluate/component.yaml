# PIPELINE DEFINITION
# Name: evaluate
# Description: Compare the new model with its baseline, and write the report. After the last merge and `judge`.
# Inputs:
#    plan: str
# Outputs:
#    metrics: system.Metrics
#    plan: str
#    report: system.HTML
#    uri: str
components:
  comp-evaluate:
    executorLabel: exec-evaluate
    inputDefinitions:
      parameters:
        plan:
          description: The output of `plan`.
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
      parameters:
        plan:
          parameterType: STRING
        uri:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(plan: str, metrics: Output[Metrics], report: Output[HTML])\
          \ -> NamedTuple(\n    \"Outputs\", [(\"uri\", str), (\"plan\", str)]\n):\n\
          \    \"\"\"Compare the new model with its baseline, and write the report.\
          \ After the last merge and `judge`.\n\n    Args:\n        plan: The output\
          \ of `plan`.\n    \"\"\"\n    from packtrain_pipelines import pod\n\n  \
          \  return pod.step(\"evaluate\", plan).show(metrics, report), plan\n\n"
        image: packtrain:0.1.0
pipelineInfo:
  name: evaluate
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: evaluate
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: evaluate
      parameters:
        plan:
          valueFromParameter:
            outputParameterKey: plan
            producerSubtask: evaluate
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: evaluate
    tasks:
      evaluate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-evaluate
        inputs:
          parameters:
            plan:
              componentInputParameter: plan
        taskInfo:
          name: evaluate
  inputDefinitions:
    parameters:
      plan:
        description: The output of `plan`.
        parameterType: STRING
  outputDefinitions:
    artifacts:
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      report:
        artifactType:
          schemaTitle: system.HTML
          schemaVersion: 0.0.1
    parameters:
      plan:
        parameterType: STRING
      uri:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
