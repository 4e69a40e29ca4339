# PIPELINE DEFINITION
# Name: promote
# Description: Make the new model the current version, if it passed the gate. After `evaluate`.
# Inputs:
#    plan: str
# Outputs:
#    metrics: system.Metrics
#    plan: str
#    reason: str
#    uri: str
#    verdict: str
components:
  comp-promote:
    executorLabel: exec-promote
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
      parameters:
        plan:
          parameterType: STRING
        reason:
          parameterType: STRING
        uri:
          parameterType: STRING
        verdict:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-promote:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - promote
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef promote(plan: str, metrics: Output[Metrics]) -> NamedTuple(\n\
          \    \"Outputs\", [(\"uri\", str), (\"plan\", str), (\"verdict\", str),\
          \ (\"reason\", str)]\n):\n    \"\"\"Make the new model the current version,\
          \ if it passed the gate. After `evaluate`.\n\n    Args:\n        plan: The\
          \ output of `plan`.\n    \"\"\"\n    from packtrain_pipelines import pod\n\
          \n    outputs = pod.step(\"promote\", plan)\n    return outputs.show(metrics),\
          \ plan, outputs.verdict, outputs.reason\n\n"
        image: packtrain:0.1.0
pipelineInfo:
  name: promote
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: promote
      parameters:
        plan:
          valueFromParameter:
            outputParameterKey: plan
            producerSubtask: promote
        reason:
          valueFromParameter:
            outputParameterKey: reason
            producerSubtask: promote
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: promote
        verdict:
          valueFromParameter:
            outputParameterKey: verdict
            producerSubtask: promote
    tasks:
      promote:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-promote
        inputs:
          parameters:
            plan:
              componentInputParameter: plan
        taskInfo:
          name: promote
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
    parameters:
      plan:
        parameterType: STRING
      reason:
        parameterType: STRING
      uri:
        parameterType: STRING
      verdict:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
