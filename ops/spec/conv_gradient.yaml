- struct: ConvDataGradOp
  node: ConvolutionBwd
  number: 6
  label: conv_data_grad
  doc: |
    ConvDataGradOp gives the gradient of [ConvOp] with respect to its image. DX must be given its dims.
  fields:
    - {name: DY, in: dy}
    - {name: W, in: w}
    - {name: DX, out: dx}
    - {embed: ConvParams}
  example: 'DY: in(2, 3, 7, 3), W: in(3, 4, 1, 1), DX: ops.WithDims(2, 4, 6, 6), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}'
  cpp: {method: conv_dgrad, class: ConvDgrad, setters: {padding: [pre_padding, post_padding], convolution_mode: [conv_mode]}}
  descriptor: CONVOLUTION_BACKWARD_DATA_DESCRIPTOR = 19
  attributes:
    compute_data_type: CONVOLUTION_COMP_TYPE = 1500
    conv_mode: CONVOLUTION_CONV_MODE = 1501
    dilation: CONVOLUTION_DILATIONS = 1502
    stride: CONVOLUTION_FILTER_STRIDES = 1503
    post_padding: CONVOLUTION_POST_PADDINGS = 1504
    pre_padding: CONVOLUTION_PRE_PADDINGS = 1505
    dy: OPERATION_CONVOLUTION_BWD_DATA_DY = 1700
    w: OPERATION_CONVOLUTION_BWD_DATA_W = 1701
    dx: OPERATION_CONVOLUTION_BWD_DATA_DX = 1702

- struct: ConvFilterGradOp
  node: ConvolutionWrw
  number: 7
  label: conv_filter_grad
  doc: |
    ConvFilterGradOp gives the gradient of [ConvOp] with respect to its filters. DW must be given its dims.
  fields:
    - {name: X, in: x}
    - {name: DY, in: dy}
    - {name: DW, out: dw}
    - {embed: ConvParams}
  example: 'X: in(2, 4, 6, 6), DY: in(2, 3, 7, 3), DW: ops.WithDims(3, 4, 1, 1), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}'
  cpp: {method: conv_wgrad, class: ConvWgrad, takes: [dy, x], setters: {padding: [pre_padding, post_padding], convolution_mode: [conv_mode]}}
  descriptor: CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR = 16
  attributes:
    compute_data_type: CONVOLUTION_COMP_TYPE = 1500
    conv_mode: CONVOLUTION_CONV_MODE = 1501
    dilation: CONVOLUTION_DILATIONS = 1502
    stride: CONVOLUTION_FILTER_STRIDES = 1503
    post_padding: CONVOLUTION_POST_PADDINGS = 1504
    pre_padding: CONVOLUTION_PRE_PADDINGS = 1505
    x: OPERATION_CONVOLUTION_BWD_FILTER_X = 1600
    dy: OPERATION_CONVOLUTION_BWD_FILTER_DY = 1601
    dw: OPERATION_CONVOLUTION_BWD_FILTER_DW = 1602
