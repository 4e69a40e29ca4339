from pathlib import Path

import kfp
from kfp import compiler, dsl

from packtrain_pipelines.kubeflow import components, configure

DATA = "s3://BUCKET/pairs.jsonl"
STORE = "s3://BUCKET/packtrain"
IMAGE = "registry.example.com/ml/packtrain:0.1.0"

Path("notebook-cluster.yaml").write_text(f"image: {IMAGE}\n")

@dsl.pipeline(name="align-with-dpo")
def align(data: str, store: str, settings: str = ""):
    plan = components.plan(data=data, store=store, recipe="dpo", settings=settings)
    prepare = components.prepare(plan=plan.output)
    sft = components.sft(plan=plan.output).after(prepare)
    tuned = components.merge(plan=plan.output, step="merge-sft").after(sft)
    judge = components.reward(plan=plan.output, step="judge").after(prepare)
    dpo = components.dpo(plan=plan.output).after(tuned)
    aligned = components.merge(plan=plan.output, step="merge-dpo").after(dpo)
    evaluate = components.evaluate(plan=plan.output).after(aligned, judge)
    promote = components.promote(plan=plan.output).after(evaluate)
    configure(plan, prepare, sft, tuned, judge, dpo, aligned, evaluate, promote, cluster="notebook-cluster.yaml")

compiler.Compiler().compile(align, "align.yaml")

arguments = {"data": DATA, "store": STORE, "settings": "name=help-desk dpo.beta=0.2"}
run = kfp.Client().create_run_from_pipeline_package("align.yaml", arguments, service_account="packtrain")
print(run.run_id)
