- enum: ConvMode
  cpp: {class: ConvolutionMode}
  doc: |
    ConvMode says which way round a filter is applied. Its values are hipDNN's numbers.
    The zero mode means CrossCorrelation.
  values:
    - {text: UNSET}
    - {name: Convolution, text: CONVOLUTION, note: flips the filter}
    - {name: CrossCorrelation, text: CROSS_CORRELATION, note: what frameworks call convolution}

- struct: ConvParams
  doc: |
    ConvParams is the geometry of a convolution. Each list has an entry for every spatial axis, or is
    empty for no padding and a stride and dilation of 1.
  fields:
    - {name: PrePadding, attr: pre_padding, type: "[]int", optional: true}
    - {name: PostPadding, attr: post_padding, type: "[]int", optional: true}
    - {name: Stride, attr: stride, type: "[]int", optional: true}
    - {name: Dilation, attr: dilation, type: "[]int", optional: true}
    - {name: Mode, attr: conv_mode, type: ConvMode, optional: true}

- struct: ConvOp
  node: ConvolutionFwd
  number: 5
  label: conv
  doc: |
    ConvOp convolves X [N, C, spatial...] with W [K, C/groups, filter...], in one to three spatial axes.
  fields:
    - {name: X, in: x}
    - {name: W, in: w}
    - {name: "Y", out: "y"}
    - {embed: ConvParams}
  example: 'X: in(2, 4, 6, 6), W: in(3, 4, 1, 1), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}'
  cpp: {method: conv_fprop, class: ConvFprop, setters: {padding: [pre_padding, post_padding], convolution_mode: [conv_mode]}}
  descriptor: CONVOLUTION_FORWARD_DESCRIPTOR = 15
  attributes:
    w: OPERATION_CONVOLUTION_FORWARD_W = 1400
    x: OPERATION_CONVOLUTION_FORWARD_X = 1401
    "y": OPERATION_CONVOLUTION_FORWARD_Y = 1402
    compute_data_type: CONVOLUTION_COMP_TYPE = 1500
    conv_mode: CONVOLUTION_CONV_MODE = 1501
    dilation: CONVOLUTION_DILATIONS = 1502
    stride: CONVOLUTION_FILTER_STRIDES = 1503
    post_padding: CONVOLUTION_POST_PADDINGS = 1504
    pre_padding: CONVOLUTION_PRE_PADDINGS = 1505
