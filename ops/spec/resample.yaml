- enum: ResampleMode
  doc: |
    ResampleMode says how a window's elements combine. Its values are hipDNN's numbers.
  values:
    - {} # not set
    - {name: PoolMax, text: maxpool}
    - {name: PoolAverage, text: avgpool_exclude_padding, note: of the elements inside the image}
    - {name: PoolAveragePadded, text: avgpool_include_padding, note: of the whole window}

- enum: PaddingMode
  doc: |
    PaddingMode says what a maximum finds outside the image. Its values are hipDNN's numbers.
    The zero mode pads with zeros, as upstream's reference does.
  values:
    - {text: padding_not_set}
    - {name: PadNegInf, text: neg_inf_pad}
    - {name: PadZero, text: zero_pad}

- struct: ResampleParams
  doc: |
    ResampleParams is the geometry of pooling. Each list has an entry for every spatial axis; all but
    Window may be empty, for no padding and a stride of 1.
  fields:
    - {name: PrePadding, attr: pre_padding, type: "[]int", optional: true}
    - {name: PostPadding, attr: post_padding, type: "[]int", optional: true}
    - {name: Stride, attr: stride, type: "[]int", optional: true}
    - {name: Window, attr: window, type: "[]int"}
    - {name: Mode, attr: resample_mode, type: ResampleMode}
    - {name: Padding, attr: padding_mode, type: PaddingMode, optional: true}

- struct: ResampleOp
  node: ResampleFwd
  number: 19
  label: resample
  doc: |
    ResampleOp pools X [N, C, spatial...]. For a maximum, Index is the row-major position within the
    spatial axes of the first greatest element, or -1 if that lies in the padding.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Index, out: index, optional: true}
    - {embed: ResampleParams}
    - {name: GenerateIndex, attr: generate_index, type: "*bool", optional: true, doc: "GenerateIndex is kept for other readers of the file: here Index is written whenever it has a tensor."}
  builder:
    name: Pool
    doc: |
      Pool pools the spatial axes of x.
    takes: [x X, p ResampleParams]
  example: 'X: in(2, 4, 6, 6), ResampleParams: ops.ResampleParams{Window: []int{2, 2}, Stride: []int{2, 2}, Mode: ops.PoolAverage}'
  cpp: {setters: {padding: [pre_padding, post_padding]}}
  descriptor: RESAMPLE_FWD_DESCRIPTOR = 32
  attributes:
    x: OPERATION_RESAMPLE_FWD_XDESC = 3300
    "y": OPERATION_RESAMPLE_FWD_YDESC = 3301
    index: OPERATION_RESAMPLE_FWD_IDXDESC = 3302
    resample_mode: RESAMPLE_MODE = 3400
    pre_padding: RESAMPLE_PRE_PADDINGS = 3401
    post_padding: RESAMPLE_POST_PADDINGS = 3402
    stride: RESAMPLE_STRIDES = 3403
    window: RESAMPLE_WINDOW_DIMS = 3404
    padding_mode: RESAMPLE_PADDING_MODE = 3405
    generate_index: RESAMPLE_GENERATE_INDEX_EXT = 3406
    compute_data_type: RESAMPLE_COMP_TYPE = 3407

- struct: ResampleBackwardOp
  node: ResampleBwd
  number: 21
  label: resample_backward
  doc: |
    ResampleBackwardOp gives the gradient of [ResampleOp]. DX must be given its dims, and a maximum needs Index.
  fields:
    - {name: DY, in: dy}
    - {name: DX, out: dx}
    - {name: Index, in: index, optional: true}
    - {embed: ResampleParams}
  example: 'DY: in(2, 4, 3, 3), DX: ops.WithDims(2, 4, 6, 6), ResampleParams: ops.ResampleParams{Window: []int{2, 2}, Stride: []int{2, 2}, Mode: ops.PoolAverage}'
  cpp: {setters: {padding: [pre_padding, post_padding]}}
  descriptor: RESAMPLE_BWD_DESCRIPTOR = 36
  attributes:
    resample_mode: RESAMPLE_MODE = 3400
    pre_padding: RESAMPLE_PRE_PADDINGS = 3401
    post_padding: RESAMPLE_POST_PADDINGS = 3402
    stride: RESAMPLE_STRIDES = 3403
    window: RESAMPLE_WINDOW_DIMS = 3404
    padding_mode: RESAMPLE_PADDING_MODE = 3405
    compute_data_type: RESAMPLE_COMP_TYPE = 3407
    dy: OPERATION_RESAMPLE_BWD_DYDESC = 3408
    dx: OPERATION_RESAMPLE_BWD_DXDESC = 3409
    index: OPERATION_RESAMPLE_BWD_IDXDESC = 3410
