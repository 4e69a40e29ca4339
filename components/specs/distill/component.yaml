# PIPELINE DEFINITION
# Name: distill
# Description: Train a student on a frozen teacher's distribution. `distill` comes after `prepare`.
# Inputs:
#    plan: str
#    step: str [Default: 'distill']
# Outputs:
#    metrics: system.Metrics
#    plan: str
#    uri: str
components:
  comp-distill:
    executorLabel: exec-distill
    inputDefinitions:
      parameters:
        plan:
          description: The output of `plan`.
          parameterType: STRING
        step:
          defaultValue: distill
          description: The step's name.
          isOptional: true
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
        uri:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-distill:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - run_step
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef run_step(plan: str, metrics: Output[Metrics], step: str = \"\
          distill\") -> NamedTuple(\n    \"Outputs\", [(\"uri\", str), (\"plan\",\
          \ str)]\n):\n    \"\"\"Run a step. Each spec's component is a copy of this\
          \ one.\n\n    Args:\n        plan: The output of `plan`.\n        step:\
          \ The step's name.\n    \"\"\"\n    from packtrain_pipelines import pod\n\
          \n    return pod.step(step, plan).show(metrics), plan\n\n"
        image: packtrain:0.1.0
pipelineInfo:
  name: distill
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: distill
      parameters:
        plan:
          valueFromParameter:
            outputParameterKey: plan
            producerSubtask: distill
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: distill
    tasks:
      distill:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-distill
        inputs:
          parameters:
            plan:
              componentInputParameter: plan
            step:
              componentInputParameter: step
        taskInfo:
          name: distill
  inputDefinitions:
    parameters:
      plan:
        description: The output of `plan`.
        parameterType: STRING
      step:
        defaultValue: distill
        description: The step's name.
        isOptional: true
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
      uri:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
