package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/deltarule"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

const chunkTokens = deltarule.ChunkTokens

// chunkDeltaRules moves the scans of long sequences to the matrix cores. All that does not depend on the state is
// computed beforehand, for every chunk at once: see [ir.OpChunkedDeltaRule].
func chunkDeltaRules(m *ir.Module, chip *target.Chip) {
	whole := m.Funcs[0]
	if !slices.ContainsFunc(whole.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpDeltaRule }) {
		return
	}
	rewrite(whole, func(f *ir.Func, old, n *ir.Node) *ir.Node {
		keepsStateWithinChunks := func(user *ir.Node) bool {
			return user.Op == ir.OpCheckpoints && user.Args[0] == old && user.Run%chunkTokens != 0
		}
		if n.Op != ir.OpDeltaRule || n.Storage == 0 || !hasLongSequences(n) ||
			slices.ContainsFunc(whole.Nodes, keepsStateWithinChunks) {
			return f.Add(n)
		}
		keySize := deltarule.ChunkedKeySize(chip, n.Storage, n.Args[ir.DeltaKey].LastDim().Int())
		if keySize == 0 {
			return f.Add(n)
		}
		return newChunker(f, n).scan(keySize)
	})
}

// hasLongSequences reports whether a scan's may fill two chunks on average. Below that, the launches cost more.
func hasLongSequences(scan *ir.Node) bool {
	return scan.Dims[0].Most() >= 2*chunkTokens*max(scan.Args[ir.DeltaInitial].Dims[0].Most(), 1)
}

// chunker cuts each sequence into chunks, and pads its last with tokens that change nothing. Its tensors have the dims
// [chunks, heads, the tokens of a chunk, channels].
type chunker struct {
	*ir.Func
	node   *ir.Node
	chunks index.Dim
	// These are tables: each sequence's first chunk, and where each chunk's tokens start and end.
	firstChunks, starts, ends *ir.Node
	// decayed holds the logarithm of the decay from the start of the chunk, up to and including each token.
	decayed *ir.Node
	// forgetsSlowly says that the decay over half a chunk, and its inverse, are far within a float's range.
	forgetsSlowly bool
}

func newChunker(f *ir.Func, scan *ir.Node) *chunker {
	const leastLogarithm = -60 // which is as good as no memory, and keeps the differences of the sums accurate
	sequences := scan.Args[ir.DeltaInitial].Dims[0]
	c := &chunker{Func: f, node: scan, chunks: scan.Dims[0].Add(sequences.Mul(chunkTokens - 1)).Div(chunkTokens)}
	c.findChunks(sequences)

	logarithms := scan.Args[ir.DeltaDecay]
	if logarithms.Op == ir.OpExp {
		logarithms = logarithms.Args[0]
	} else {
		logarithms = f.Apply(ir.OpLog, logarithms)
	}
	c.forgetsSlowly = isBoundedGate(logarithms)
	logarithms = c.inChunks(f.Apply(ir.OpMax, logarithms, f.Const(scan.Type, logarithms.Dims, leastLogarithm)))
	if logarithms.LastDim() == index.One || scan.Type != tensor.F32 {
		c.decayed = f.Apply(ir.OpMaterialise, c.runningSums(logarithms))
	} else {
		c.decayed = f.Apply(ir.OpMaterialise, c.runningSumsByProduct(logarithms))
	}
	return c
}

// isBoundedGate reports whether log decays are a sigmoid times a small negative number, as Kda's safe gate is.
func isBoundedGate(logarithms *ir.Node) bool {
	const leastBound = -5 // half a chunk then decays by e^-80
	isConst := func(n *ir.Node, least, most float64) bool {
		return n.Op == ir.OpConst && n.Value >= least && n.Value <= most
	}
	if logarithms.Op != ir.OpMul || !isConst(logarithms.Args[1], leastBound, 0) || logarithms.Args[0].Op != ir.OpRcp {
		return false
	}
	sum := logarithms.Args[0].Args[0]
	return sum.Op == ir.OpAdd && sum.Args[0].Op == ir.OpExp && isConst(sum.Args[1], 1, 1)
}

// runningSums adds to each token's values those of the tokens before it in its chunk.
func (c *chunker) runningSums(x *ir.Node) *ir.Node {
	x = c.Apply(ir.OpMaterialise, x)
	loops := append(slices.Clone(x.Dims), index.Const(chunkTokens))
	terms := c.Gather(x, loops, func(view *ir.Node) []index.Expr {
		at := ir.Coords(loops)
		view.Valid = index.AtMost(at[4], at[2])
		return []index.Expr{at[0], at[1], at[4], at[3]}
	})
	return c.Reduce(ir.OpAdd, terms, []int{4}, x.Dims)
}

// runningSumsByProduct is [chunker.runningSums] on the matrix cores, as the product with a triangle of ones. Each float
// is the sum of two bfloat16, which hold 16 of its bits.
func (c *chunker) runningSumsByProduct(x *ir.Node) *ir.Node {
	const pieces = 2
	// The loops are [chunks, heads, later token, channels, pieces, earlier token].
	triangle := index.Dims(1, 1, chunkTokens, 1, pieces, chunkTokens)
	at := ir.Coords(triangle)
	ones := c.Cast(c.Apply(ir.OpLe, c.Index(triangle, at[5]), c.Index(triangle, at[2])), tensor.BF16)

	dims := []index.Dim{x.Dims[0], x.Dims[1], index.One, x.Dims[3], index.Const(pieces), index.Const(chunkTokens)}
	at = ir.Coords(dims)
	whole := c.View(x, dims, []index.Expr{at[0], at[1], at[5], at[3]})
	rest := c.Apply(ir.OpSub, whole, c.Cast(c.Cast(whole, tensor.BF16), x.Type))
	isFirst := c.Apply(ir.OpLt, c.Index(dims, at[4]), c.Const(tensor.I32, dims, 1))
	parts := c.Cast(c.Apply(ir.OpSelect, isFirst, whole, rest), tensor.BF16)
	return c.Contract(x.Type, ones, parts, []int{4, 5}, x.Dims)
}

// findChunks makes the tables. Each is a reduction over the sequences.
func (c *chunker) findChunks(sequences index.Dim) {
	each, kind := []index.Dim{sequences}, tensor.I32
	offset := func(shift int) *ir.Node {
		given := c.View(c.node.Args[ir.DeltaOffsets], each, []index.Expr{ir.Coords(each)[0].Plus(shift)})
		return c.Apply(ir.OpMin, c.Apply(ir.OpMax, given, c.Const(kind, each, 0)), c.Index(each, c.node.Dims[0]))
	}
	start, end := offset(0), offset(1)
	length := c.Apply(ir.OpMax, c.Apply(ir.OpSub, end, start), c.Const(kind, each, 0))
	count := c.Apply(ir.OpDiv, c.Apply(ir.OpAdd, length, c.Const(kind, each, chunkTokens-1)),
		c.Const(kind, each, chunkTokens))
	sumWhere := func(condition, x *ir.Node) *ir.Node {
		terms := c.Apply(ir.OpSelect, condition, x, c.Const(kind, x.Dims, 0))
		return c.Table(c.Reduce(ir.OpAdd, terms, []int{1}, x.Dims[:1]))
	}

	pairs := []index.Dim{sequences, sequences}
	isEarlier := c.Apply(ir.OpLt, c.Index(pairs, ir.Coords(pairs)[1]), c.Index(pairs, ir.Coords(pairs)[0]))
	c.firstChunks = sumWhere(isEarlier, c.Broadcast(count, pairs))

	pairs = []index.Dim{c.chunks, sequences}
	first := c.View(c.firstChunks, pairs, ir.Coords(pairs)[1:])
	step := c.Apply(ir.OpSub, c.Index(pairs, ir.Coords(pairs)[0]), first)
	isOwn := c.Apply(ir.OpAnd, c.Apply(ir.OpLe, c.Const(kind, pairs, 0), step),
		c.Apply(ir.OpLt, step, c.Broadcast(count, pairs)))
	position := c.Apply(ir.OpMul, step, c.Const(kind, pairs, chunkTokens))
	c.starts = sumWhere(isOwn, c.Apply(ir.OpAdd, c.Broadcast(start, pairs), position))
	c.ends = sumWhere(isOwn, c.Broadcast(end, pairs))
}

func (c *chunker) dims(channels index.Dim) []index.Dim {
	return []index.Dim{c.chunks, c.node.Dims[1], index.Const(chunkTokens), channels}
}

// inChunks takes a tensor of [tokens, heads, channels].
func (c *chunker) inChunks(x *ir.Node) *ir.Node {
	dims, tokens := c.dims(x.LastDim()), c.node.Dims[0]
	return c.Gather(x, dims, func(view *ir.Node) []index.Expr {
		at := ir.Coords(dims)
		token := view.Lookup(c.starts, at[0], index.Zero, tokens).Add(at[2])
		view.Valid = index.AtMost(token.Plus(1), view.Lookup(c.ends, at[0], index.Zero, tokens))
		return []index.Expr{token, at[1], at[3]}
	})
}

// times multiplies x by some factors that broadcast to it. A nil factor is 1.
func (c *chunker) times(x *ir.Node, factors ...*ir.Node) *ir.Node {
	for _, factor := range factors {
		if factor != nil {
			x = c.Apply(ir.OpMul, x, c.Broadcast(factor, x.Dims))
		}
	}
	return x
}

// norms returns what normalises each query or key, or nil if they are taken as they are.
func (c *chunker) norms(x *ir.Node) *ir.Node {
	if c.node.Value == 0 {
		return nil
	}
	dims := c.dims(index.One)
	squares := c.Reduce(ir.OpAdd, c.Apply(ir.OpMul, x, x), []int{3}, dims)
	return c.Apply(ir.OpRsqrt, c.Apply(ir.OpAdd, squares, c.Const(x.Type, dims, c.node.Value)))
}

// asRow turns a value of each token into a row of the chunk's matrices. It hands nil on.
func (c *chunker) asRow(x *ir.Node) *ir.Node {
	if x == nil {
		return nil
	}
	return c.Reshape(x, []index.Dim{c.chunks, c.node.Dims[1], index.One, index.Const(chunkTokens)})
}

// scores returns the product of each query or key with each key that lies at least so many tokens before it, decayed
// from the one to the other, and normalised.
func (c *chunker) scores(argument, distance int, laterNorms, keyNorms *ir.Node) *ir.Node {
	square := c.dims(index.Const(chunkTokens))
	operand := func(argument int) *ir.Node { return c.inChunks(c.Cast(c.node.Args[argument], c.node.Storage)) }
	later, earlier := operand(argument), operand(ir.DeltaKey)
	loops := append(slices.Clone(square), c.decayed.LastDim())
	decays := c.Apply(ir.OpExp,
		c.Apply(ir.OpSub, c.Broadcast(c.asLater(c.decayed), loops), c.Broadcast(c.asEarlier(c.decayed), loops)))
	var scores *ir.Node
	switch {
	case c.decayed.LastDim() == index.One:
		scores = c.times(c.products(later, earlier), c.Reshape(decays, square), laterNorms, c.asRow(keyNorms))
	case c.forgetsSlowly && keyNorms != nil && c.node.Storage == tensor.BF16:
		// Each channel's decay is split between the two factors, at the middle of the chunk.
		at := ir.Coords(c.decayed.Dims)
		middle := c.View(c.decayed, c.decayed.Dims, []index.Expr{at[0], at[1], index.Const(chunkTokens/2 - 1), at[3]})
		factor := func(x, norms, from, to *ir.Node) *ir.Node {
			x = c.times(c.Cast(x, c.node.Type), norms, c.Apply(ir.OpExp, c.Apply(ir.OpSub, to, from)))
			return c.Apply(ir.OpMaterialise, c.Cast(x, c.node.Storage))
		}
		scores = c.products(factor(later, laterNorms, middle, c.decayed), factor(earlier, keyNorms, c.decayed, middle))
	default: // those factors might overflow
		terms := c.times(decays, c.Cast(c.asLater(later), c.node.Type), c.Cast(c.asEarlier(earlier), c.node.Type))
		scores = c.times(c.Reduce(ir.OpAdd, terms, []int{4}, square), laterNorms, c.asRow(keyNorms))
	}
	at := ir.Coords(square)
	isBefore := c.Apply(ir.OpLe, c.Index(square, at[3].Plus(distance)), c.Index(square, at[2]))
	return c.Apply(ir.OpSelect, isBefore, scores, c.Const(c.node.Type, square, 0))
}

// Pairs of tokens have the axes [chunks, heads, later token, earlier token, channels].
func (c *chunker) asLater(x *ir.Node) *ir.Node {
	return c.Reshape(x, slices.Insert(slices.Clone(x.Dims), 3, index.One))
}

func (c *chunker) asEarlier(x *ir.Node) *ir.Node {
	return c.Reshape(x, slices.Insert(slices.Clone(x.Dims), 2, index.One))
}

func (c *chunker) products(later, earlier *ir.Node) *ir.Node {
	return c.Contract(c.node.Type, c.asLater(later), c.asEarlier(earlier), []int{4}, c.dims(index.Const(chunkTokens)))
}

func (c *chunker) scan(keySize int) *ir.Node {
	n, args := c.node, c.node.Args
	operand := func(x *ir.Node, width int) *ir.Node {
		padded := c.dims(index.Const(width))
		return c.Apply(ir.OpMaterialise, c.Cast(c.View(x, padded, ir.Coords(padded)), n.Storage))
	}
	queries, keys := c.inChunks(args[ir.DeltaQuery]), c.inChunks(args[ir.DeltaKey])
	betas, queryNorms, keyNorms := c.inChunks(args[ir.DeltaBeta]), c.norms(queries), c.norms(keys)
	wholeDims := []index.Dim{c.chunks, n.Dims[1], c.decayed.LastDim()}
	at := ir.Coords(wholeDims)
	whole := c.View(c.decayed, wholeDims, []index.Expr{at[0], at[1], index.Const(chunkTokens - 1), at[2]})
	toEnd := c.Broadcast(c.Reshape(whole, slices.Insert(slices.Clone(wholeDims), 2, index.One)), c.decayed.Dims)
	fromStart := c.Apply(ir.OpExp, c.decayed)

	chunked := &ir.Node{Op: ir.OpChunkedDeltaRule, Type: n.Type, Dims: n.Dims, Name: n.Name}
	chunked.Args = append(slices.Clone(args), nil, nil, c.firstChunks)
	chunked.Args[ir.DeltaDecay] = c.Apply(ir.OpExp, whole)
	chunked.Args[ir.DeltaQuery] = operand(c.times(queries, queryNorms, fromStart), keySize)
	chunked.Args[ir.DeltaKey] = operand(c.times(keys, keyNorms, fromStart), keySize)
	lasting := c.times(keys, keyNorms, c.Apply(ir.OpExp, c.Apply(ir.OpSub, toEnd, c.decayed)))
	chunked.Args[ir.DeltaLastingKey] = operand(lasting, keySize)
	chunked.Args[ir.DeltaScores] = operand(c.scores(ir.DeltaQuery, 0, queryNorms, keyNorms), chunkTokens)
	system := c.times(c.scores(ir.DeltaKey, 1, keyNorms, keyNorms), betas)
	inverse := c.Add(&ir.Node{Op: ir.OpUnitLowerInverse, Type: n.Type, Dims: system.Dims, Args: []*ir.Node{system}})
	chunked.Args[ir.DeltaSolver] = operand(c.times(inverse, c.asRow(betas)), chunkTokens)
	return c.Add(chunked)
}
