- enum: ConvMode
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
