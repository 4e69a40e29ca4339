# PIPELINE DEFINITION
# Name: finish
# Description: Close the run from a `dsl.ExitHandler`. `plan` sees to that itself, so this only adds a run that fails before it.
# Inputs:
#    name: str [Default: '']
#    recipe: str [Default: '']
#    run: str
#    status: PipelineTaskFinalStatus
#    store: str
components:
  comp-finish:
    executorLabel: exec-finish
    inputDefinitions:
      parameters:
        name:
          defaultValue: ''
          description: As given to `plan`, for the same reason.
          isOptional: true
          parameterType: STRING
        recipe:
          defaultValue: ''
          description: As given to `plan`, to name the model even if that never ran.
          isOptional: true
          parameterType: STRING
        run:
          description: As given to `plan`.
          parameterType: STRING
        status:
          isOptional: true
          parameterType: TASK_FINAL_STATUS
        store:
          description: As given to `plan`.
          parameterType: STRING
deploymentSpec:
  executors:
    exec-finish:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - finish
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef finish(store: str, run: str, status: PipelineTaskFinalStatus,\
          \ recipe: str = \"\", name: str = \"\") -> None:\n    \"\"\"Close the run\
          \ from a `dsl.ExitHandler`. `plan` sees to that itself, so this only adds\
          \ a run that fails before it.\n\n    Args:\n        store: As given to `plan`.\n\
          \        run: As given to `plan`.\n        recipe: As given to `plan`, to\
          \ name the model even if that never ran.\n        name: As given to `plan`,\
          \ for the same reason.\n    \"\"\"\n    from packtrain_pipelines import\
          \ pod\n\n    pod.finish(store, run, recipe, name, succeeded=status.state\
          \ in (\"SUCCEEDED\", \"COMPLETE\"))\n\n"
        image: packtrain:0.1.0
pipelineInfo:
  name: finish
root:
  dag:
    tasks:
      finish:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-finish
        inputs:
          parameters:
            name:
              componentInputParameter: name
            recipe:
              componentInputParameter: recipe
            run:
              componentInputParameter: run
            status:
              componentInputParameter: status
            store:
              componentInputParameter: store
        taskInfo:
          name: finish
  inputDefinitions:
    parameters:
      name:
        defaultValue: ''
        description: As given to `plan`, for the same reason.
        isOptional: true
        parameterType: STRING
      recipe:
        defaultValue: ''
        description: As given to `plan`, to name the model even if that never ran.
        isOptional: true
        parameterType: STRING
      run:
        description: As given to `plan`.
        parameterType: STRING
      status:
        isOptional: true
        parameterType: TASK_FINAL_STATUS
      store:
        description: As given to `plan`.
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
