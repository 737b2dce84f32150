- struct: RopeOp
  node: Rope
  number: 26
  label: rope
  doc: |
    RopeOp is a rotary position embedding. In a segment of the last axis, element i of the first half
    and element i of the second turn as a pair, each by its own angle in Freqs. All of X is then scaled.
  fields:
    - {name: X, in: x}
    - {name: Freqs, in: freqs, note: "broadcasts to X, but is as long as the segment"}
    - {name: "Y", out: "y"}
    - {name: Scale, attr: output_scale, type: "*float32", optional: true, default: "1.0", note: "1 by default"}
    - {name: Length, attr: rope_dim, type: int, optional: true, note: of the segment; 0 is the whole axis}
    - {name: Offset, attr: rope_offset_ext, type: "*int", optional: true, note: by default the segment ends with the axis}
  builder:
    name: Rope
    doc: |
      Rope turns the two halves of the last axis by the given angles.
    takes: [x X, angles Freqs]
  example: 'X: in(2, 8), Freqs: in(2, 4), Length: 4, Offset: new(0)'
  descriptor: ROPE_FWD_DESCRIPTOR = 39
  attributes:
    x: OPERATION_ROPE_FWD_XDESC = 3900
    freqs: OPERATION_ROPE_FWD_FREQSDESC = 3901
    "y": OPERATION_ROPE_FWD_YDESC = 3902
    output_scale: OPERATION_ROPE_FWD_OUTPUT_SCALE = 3903
    rope_dim: OPERATION_ROPE_FWD_ROPE_DIM = 3904
    rope_offset_ext: OPERATION_ROPE_FWD_ROPE_OFFSET_EXT = 3905
