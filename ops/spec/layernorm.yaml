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
