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
  cpp: {method: pointwise, takes: [in_0, in_1, in_2], setters: {mode: [operation], axis: [axis_tensor_uid]}}
  descriptor: POINTWISE_DESCRIPTOR = 18
  attributes:
    in_0: OPERATION_POINTWISE_IN_0_EXT = 2200
    out_0: OPERATION_POINTWISE_OUT_0_EXT = 2201
    in_1: OPERATION_POINTWISE_IN_1_EXT = 2202
    in_2: OPERATION_POINTWISE_IN_2_EXT = 2203
    operation: POINTWISE_MODE = 2300
    relu_lower_clip: POINTWISE_RELU_LOWER_CLIP = 2301
    relu_upper_clip: POINTWISE_RELU_UPPER_CLIP = 2302
    relu_lower_clip_slope: POINTWISE_RELU_LOWER_CLIP_SLOPE = 2303
    swish_beta: POINTWISE_SWISH_BETA = 2304
    elu_alpha: POINTWISE_ELU_ALPHA = 2305
    softplus_beta: POINTWISE_SOFTPLUS_BETA = 2306
    compute_data_type: POINTWISE_MATH_PREC = 2307
    axis_tensor_uid: POINTWISE_AXIS = 2308
