from kfp import dsl
from packtrain_pipelines.kubeflow import components, configure


@dsl.pipeline
def fine_tune(store: str):
    rows = export_tickets()  # your own component, which returns the URI of what it wrote
    plan = components.plan(data=rows.output, store=store, recipe="sft")
    prepare = components.prepare(plan=plan.output)
    sft = components.sft(plan=plan.output).after(prepare)
    merge = components.merge(plan=plan.output, step="merge-sft").after(sft)
    configure(rows, plan, prepare, sft, merge, cluster="cluster.yaml")
    deploy(model=merge.outputs["uri"])
