- struct: LayerNormOp
  node: Layernorm
  number: 11
  label: layernorm
  doc: |
    LayerNormOp normalises the last NormalizedDims axes by their mean and biased variance. If that count
    is 0, it covers the axes that Scale spans.
  fields:
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: Bias, in: bias}
    - {name: Epsilon, in: epsilon}
    - {name: "Y", out: "y"}
    - {name: NormalizedDims, attr: normalized_dim_count, type: int, optional: true}
    - {name: Mean, out: mean, optional: true}
    - {name: InvVariance, out: inv_variance, optional: true}
    - {name: Phase, attr: forward_phase, type: NormPhase, optional: true}
  example: 'X: in(2, 4, 6, 6), Scale: in(6), Bias: in(6), Epsilon: g.Scalar(0.25), Phase: ops.Training'
  cpp: {takes: [x, scale, bias]}
  descriptor: LAYERNORM_DESCRIPTOR_EXT = 25
  attributes:
    x: OPERATION_LAYERNORM_X_EXT = 2700
    scale: OPERATION_LAYERNORM_SCALE_EXT = 2701
    bias: OPERATION_LAYERNORM_BIAS_EXT = 2702
    epsilon: OPERATION_LAYERNORM_EPSILON_EXT = 2703
    "y": OPERATION_LAYERNORM_Y_EXT = 2704
    mean: OPERATION_LAYERNORM_MEAN_EXT = 2705
    inv_variance: OPERATION_LAYERNORM_INV_VARIANCE_EXT = 2706
    forward_phase: OPERATION_LAYERNORM_FWD_PHASE_EXT = 2707
    compute_data_type: LAYERNORM_COMP_TYPE_EXT = 2708
    normalized_dim_count: OPERATION_LAYERNORM_NORMALIZED_DIM_COUNT_EXT = 2709

- struct: LayerNormBackwardOp
  node: LayernormBackward
  number: 20
  label: layernorm_backward
  doc: |
    LayerNormBackwardOp gives the gradients of [LayerNormOp]. Without saved statistics it computes them
    again, with Epsilon or else 1e-5.
  fields:
    - {name: DY, in: dy}
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: Mean, in: mean, optional: true}
    - {name: InvVariance, in: inv_variance, optional: true}
    - {name: Epsilon, in: epsilon, optional: true}
    - {name: DX, out: dx}
    - {name: DScale, out: dscale}
    - {name: DBias, out: dbias}
    - {name: NormalizedDims, attr: normalized_dim_count, type: int, optional: true}
  example: 'DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(6)'
  descriptor: LAYERNORM_BACKWARD_DESCRIPTOR_EXT = 35
  attributes:
    dy: OPERATION_LAYERNORM_BACKWARD_DY_EXT = 3600
    x: OPERATION_LAYERNORM_BACKWARD_X_EXT = 3601
    scale: OPERATION_LAYERNORM_BACKWARD_SCALE_EXT = 3602
    mean: OPERATION_LAYERNORM_BACKWARD_MEAN_EXT = 3603
    inv_variance: OPERATION_LAYERNORM_BACKWARD_INV_VARIANCE_EXT = 3604
    epsilon: OPERATION_LAYERNORM_BACKWARD_EPSILON_EXT = 3605
    dx: OPERATION_LAYERNORM_BACKWARD_DX_EXT = 3606
    dscale: OPERATION_LAYERNORM_BACKWARD_DSCALE_EXT = 3607
    dbias: OPERATION_LAYERNORM_BACKWARD_DBIAS_EXT = 3608
    normalized_dim_count: LAYERNORM_BACKWARD_NORMALIZED_DIM_COUNT_EXT = 3609
    compute_data_type: LAYERNORM_BACKWARD_COMP_TYPE_EXT = 3610

- struct: RMSNormOp
  node: RMSNorm
  number: 10
  label: rmsnorm
  doc: |
    RMSNormOp computes X / sqrt(mean(X²) + Epsilon) * Scale + Bias, over the trailing axes that Scale spans.
  fields:
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: Epsilon, in: epsilon}
    - {name: "Y", out: "y"}
    - {name: Bias, in: bias, optional: true}
    - {name: InvRMS, out: inv_rms, optional: true}
    - {name: Phase, attr: forward_phase, type: NormPhase, optional: true}
  example: 'X: in(2, 4, 6, 6), Scale: in(6), Epsilon: g.Scalar(0.25)'
  cpp: {takes: [x, scale]}
  descriptor: RMSNORM_DESCRIPTOR_EXT = 23
  attributes:
    x: OPERATION_RMSNORM_X_EXT = 2400
    scale: OPERATION_RMSNORM_SCALE_EXT = 2401
    epsilon: OPERATION_RMSNORM_EPSILON_EXT = 2402
    "y": OPERATION_RMSNORM_Y_EXT = 2403
    bias: OPERATION_RMSNORM_BIAS_EXT = 2404
    inv_rms: OPERATION_RMSNORM_INV_RMS_EXT = 2405
    forward_phase: OPERATION_RMSNORM_FWD_PHASE_EXT = 2406
    compute_data_type: RMSNORM_COMP_TYPE_EXT = 2407

- struct: RMSNormBackwardOp
  node: RMSNormBackward
  number: 17
  label: rmsnorm_backward
  doc: |
    RMSNormBackwardOp gives the gradients of [RMSNormOp].
  fields:
    - {name: DY, in: dy}
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: InvRMS, in: inv_rms}
    - {name: DX, out: dx}
    - {name: DScale, out: dscale}
    - {name: DBias, out: dbias, optional: true}
  example: 'DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(6), InvRMS: in(2, 4, 6, 1)'
  descriptor: RMSNORM_BACKWARD_DESCRIPTOR_EXT = 33
  attributes:
    dy: OPERATION_RMSNORM_BACKWARD_DY_EXT = 3500
    x: OPERATION_RMSNORM_BACKWARD_X_EXT = 3501
    scale: OPERATION_RMSNORM_BACKWARD_SCALE_EXT = 3502
    inv_rms: OPERATION_RMSNORM_BACKWARD_INV_RMS_EXT = 3503
    dx: OPERATION_RMSNORM_BACKWARD_DX_EXT = 3504
    dscale: OPERATION_RMSNORM_BACKWARD_DSCALE_EXT = 3505
    dbias: OPERATION_RMSNORM_BACKWARD_DBIAS_EXT = 3506
    compute_data_type: RMSNORM_BACKWARD_COMP_TYPE_EXT = 3507
