# PIPELINE DEFINITION
# Name: show-verdict
# Description: Put the verdict into the run's graph: the ready pipelines end in two of these, of which one runs.
# Inputs:
#    reason: str
#    verdict: str
components:
  comp-show-verdict:
    executorLabel: exec-show-verdict
    inputDefinitions:
      parameters:
        reason:
          description: From `promote`.
          parameterType: STRING
        verdict:
          description: From `promote`.
          parameterType: STRING
deploymentSpec:
  executors:
    exec-show-verdict:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - show_verdict
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef show_verdict(verdict: str, reason: str) -> None:\n    \"\"\"\
          Put the verdict into the run's graph: the ready pipelines end in two of\
          \ these, of which one runs.\n\n    Args:\n        verdict: From `promote`.\n\
          \        reason: From `promote`.\n    \"\"\"\n    print(f\"{verdict}: {reason}\"\
          )\n\n"
        image: packtrain:0.1.0
pipelineInfo:
  name: show-verdict
root:
  dag:
    tasks:
      show-verdict:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-show-verdict
        inputs:
          parameters:
            reason:
              componentInputParameter: reason
            verdict:
              componentInputParameter: verdict
        taskInfo:
          name: show-verdict
  inputDefinitions:
    parameters:
      reason:
        description: From `promote`.
        parameterType: STRING
      verdict:
        description: From `promote`.
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
