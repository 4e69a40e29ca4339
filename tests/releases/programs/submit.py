import kfp
from packtrain_pipelines.kubeflow import stackllama

form = {
    "data": "s3://BUCKET/data/",
    "store": "s3://BUCKET/packtrain",
    "image": "registry.example.com/ml/packtrain:0.1.0",
}
kfp.Client(host=HOST).create_run_from_pipeline_func(stackllama, form)
