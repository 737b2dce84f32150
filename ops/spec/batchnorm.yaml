- struct: BatchNormInferenceOp
  node: BatchnormInference
  number: 1
  label: batchnorm_inference
  doc: |
    BatchNormInferenceOp computes (X - Mean) * InvVariance * Scale + Bias, with one of each for every channel, which is axis 1.
  fields:
    - {name: X, in: x}
    - {name: Mean, in: mean}
    - {name: InvVariance, in: inv_variance}
    - {name: Scale, in: scale}
    - {name: Bias, in: bias}
    - {name: "Y", out: "y"}
  example: 'X: in(2, 4, 6, 6), Mean: in(4), InvVariance: in(4), Scale: in(4), Bias: in(4)'

- struct: BatchNormVarianceOp
  node: BatchnormInferenceVarianceExt
  number: 8
  label: batchnorm_variance
  doc: |
    BatchNormVarianceOp is [BatchNormInferenceOp] with 1 / sqrt(Variance + Epsilon) as the inverse variance.
  fields:
    - {name: X, in: x}
    - {name: Mean, in: mean}
    - {name: Variance, in: variance}
    - {name: Scale, in: scale}
    - {name: Bias, in: bias}
    - {name: "Y", out: "y"}
    - {name: Epsilon, in: epsilon}
  example: 'X: in(2, 4, 6, 6), Mean: in(4), Variance: in(4), Scale: in(4), Bias: in(4), Epsilon: g.Scalar(0.25)'

- struct: BatchNormOp
  node: Batchnorm
  number: 4
  label: batchnorm
  doc: |
    BatchNormOp normalises each channel by its own mean and biased variance. The running statistics become
    (1 - Momentum) * old + Momentum * new, with the unbiased variance.
  fields:
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: Bias, in: bias}
    - {name: Epsilon, in: epsilon}
    - {name: PeerStats, attr: peer_stats_tensor_uid, type: "[]int", optional: true, note: must be empty}
    - {name: PrevRunningMean, in: prev_running_mean, optional: true}
    - {name: PrevRunningVariance, in: prev_running_variance, optional: true}
    - {name: Momentum, in: momentum, optional: true}
    - {name: "Y", out: "y"}
    - {name: Mean, out: mean, optional: true}
    - {name: InvVariance, out: inv_variance, optional: true}
    - {name: NextRunningMean, out: next_running_mean, optional: true}
    - {name: NextRunningVariance, out: next_running_variance, optional: true}
  example: 'X: in(2, 4, 6, 6), Scale: in(4), Bias: in(4), Epsilon: g.Scalar(0.25)'

- struct: BatchNormBackwardOp
  node: BatchnormBackward
  number: 3
  label: batchnorm_backward
  doc: |
    BatchNormBackwardOp gives the gradients of [BatchNormOp]. Without saved statistics it computes them again, with epsilon 1e-5.
  fields:
    - {name: DY, in: dy}
    - {name: X, in: x}
    - {name: Mean, in: mean, optional: true}
    - {name: InvVariance, in: inv_variance, optional: true}
    - {name: Scale, in: scale}
    - {name: PeerStats, attr: peer_stats_tensor_uid, type: "[]int", optional: true, note: must be empty}
    - {name: DX, out: dx}
    - {name: DScale, out: dscale}
    - {name: DBias, out: dbias}
  example: 'DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(4)'
