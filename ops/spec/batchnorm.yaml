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
  descriptor: BATCHNORM_INFERENCE_DESCRIPTOR_EXT = 17
  attributes:
    x: OPERATION_BATCHNORM_INFERENCE_X_EXT = 1800
    mean: OPERATION_BATCHNORM_INFERENCE_MEAN_EXT = 1801
    inv_variance: OPERATION_BATCHNORM_INFERENCE_INV_VARIANCE_EXT = 1802
    scale: OPERATION_BATCHNORM_INFERENCE_SCALE_EXT = 1803
    bias: OPERATION_BATCHNORM_INFERENCE_BIAS_EXT = 1804
    "y": OPERATION_BATCHNORM_INFERENCE_Y_EXT = 1805
    compute_data_type: BATCHNORM_INF_COMP_TYPE_EXT = 1806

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
  cpp: {method: batchnorm_inference_variance_ext}
  descriptor: BATCHNORM_INFERENCE_VARIANCE_DESCRIPTOR_EXT = 21
  attributes:
    x: OPERATION_BATCHNORM_INFERENCE_VARIANCE_X_EXT = 1900
    mean: OPERATION_BATCHNORM_INFERENCE_VARIANCE_MEAN_EXT = 1901
    variance: OPERATION_BATCHNORM_INFERENCE_VARIANCE_VARIANCE_EXT = 1902
    scale: OPERATION_BATCHNORM_INFERENCE_VARIANCE_SCALE_EXT = 1903
    bias: OPERATION_BATCHNORM_INFERENCE_VARIANCE_BIAS_EXT = 1904
    "y": OPERATION_BATCHNORM_INFERENCE_VARIANCE_Y_EXT = 1905
    epsilon: OPERATION_BATCHNORM_INFERENCE_VARIANCE_EPSILON_EXT = 1906
    compute_data_type: BATCHNORM_INF_VAR_COMP_TYPE_EXT = 1907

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
  cpp: {takes: [x, scale, bias]}
  descriptor: BATCHNORM_DESCRIPTOR_EXT = 27
  attributes:
    x: OPERATION_BATCHNORM_X_EXT = 2900
    scale: OPERATION_BATCHNORM_SCALE_EXT = 2901
    bias: OPERATION_BATCHNORM_BIAS_EXT = 2902
    epsilon: OPERATION_BATCHNORM_EPSILON_EXT = 2903
    "y": OPERATION_BATCHNORM_Y_EXT = 2904
    prev_running_mean: OPERATION_BATCHNORM_PREV_RUNNING_MEAN_EXT = 2905
    prev_running_variance: OPERATION_BATCHNORM_PREV_RUNNING_VARIANCE_EXT = 2906
    momentum: OPERATION_BATCHNORM_MOMENTUM_EXT = 2907
    mean: OPERATION_BATCHNORM_MEAN_EXT = 2908
    inv_variance: OPERATION_BATCHNORM_INV_VARIANCE_EXT = 2909
    next_running_mean: OPERATION_BATCHNORM_NEXT_RUNNING_MEAN_EXT = 2910
    next_running_variance: OPERATION_BATCHNORM_NEXT_RUNNING_VARIANCE_EXT = 2911
    compute_data_type: BATCHNORM_COMP_TYPE_EXT = 2912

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
  descriptor: BATCHNORM_BACKWARD_DESCRIPTOR_EXT = 20
  attributes:
    dy: OPERATION_BATCHNORM_BACKWARD_DY_EXT = 2000
    x: OPERATION_BATCHNORM_BACKWARD_X_EXT = 2001
    scale: OPERATION_BATCHNORM_BACKWARD_SCALE_EXT = 2002
    dx: OPERATION_BATCHNORM_BACKWARD_DX_EXT = 2003
    dscale: OPERATION_BATCHNORM_BACKWARD_DSCALE_EXT = 2004
    dbias: OPERATION_BATCHNORM_BACKWARD_DBIAS_EXT = 2005
    mean: OPERATION_BATCHNORM_BACKWARD_MEAN_EXT = 2006
    inv_variance: OPERATION_BATCHNORM_BACKWARD_INV_VARIANCE_EXT = 2007
    compute_data_type: BATCHNORM_BACKWARD_COMP_TYPE_EXT = 2100
