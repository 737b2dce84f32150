- struct: PointwiseOp
  node: Pointwise
  number: 2
  doc: |
    PointwiseOp applies a function to each element. Inputs broadcast to the output's dims, aligned at
    their last axis.
  fields:
    - {name: Mode, attr: operation, type: PointwiseMode}
    - {name: Lower, attr: relu_lower_clip, type: "*float32", optional: true, doc: "ReLU is Slope·(x-Lower) + Lower up to Lower, Upper from Upper on, and x between them. By default Lower and Slope are 0, and there is no Upper."}
    - {name: Upper, attr: relu_upper_clip, type: "*float32", optional: true}
    - {name: Slope, attr: relu_lower_clip_slope, type: "*float32", optional: true}
    - {name: Axis, attr: axis_tensor_uid, type: "*int", optional: true}
    - {name: In0, in: in_0}
    - {name: In1, in: in_1, optional: true}
    - {name: In2, in: in_2, optional: true}
    - {name: Out, out: out_0}
    - {name: SwishBeta, attr: swish_beta, type: "*float32", optional: true, doc: These default to 1.}
    - {name: ELUAlpha, attr: elu_alpha, type: "*float32", optional: true}
    - {name: SoftplusBeta, attr: softplus_beta, type: "*float32", optional: true}
  example: 'Mode: ops.ModeReLU, In0: in(2, 4, 6, 6), Upper: new(float32(6))'
