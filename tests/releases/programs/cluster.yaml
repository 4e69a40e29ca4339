namespace: packtrain
image: registry.example.com/ml/packtrain:0.1.0
pools:
  gpu:
    selector: {pool: a100}
    tolerations: [{key: spot, operator: Exists}]
    scratch: 200Gi
steps:
  ppo: {gpus: 8, nodes: 2}
  merge-sft: {scratch: 500Gi}
