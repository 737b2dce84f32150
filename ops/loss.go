package ops

import (
	"fmt"
	"slices"

	"hipdnn/tensor"
)

// CrossEntropy returns the mean, over the rows of some logits, of minus the log-probability of each row's label. The
// labels are integers with the dims of the logits but for the last. A negative one leaves its row out, and one that is
// too large is an error of the run. Neither this nor its gradient stores the probabilities.
func CrossEntropy(logits, labels *Tensor) *Tensor {
	g := graphOf(logits, labels)
	if logits == nil || labels == nil || len(logits.Dims) < 2 || labels.Type.IsFloat() ||
		!slices.Equal(labels.Dims, logits.Dims[:len(logits.Dims)-1]) {
		g.fail(fmt.Errorf("%w: a cross-entropy needs logits, and integer labels with all of their dims but the last",
			ErrShape))
		return g.add(&Tensor{Virtual: true})
	}
	last, zero, one := len(logits.Dims)-1, g.Scalar(0), g.Scalar(1)
	labels = beforeAxes(labels, 1)
	isIgnored := Less(labels, Cast(zero, tensor.I32))
	isLabel := equal(Index(logits, last), CheckIndex(Max(labels, Cast(zero, tensor.I32)), logits.Dims[last]))
	logSum := Apply(&SoftmaxOp{P: logits, Stats: &Tensor{}}).Stats
	losses := Where(isIgnored, zero, Sub(logSum, Sum(Where(isLabel, logits, zero), last)))
	return Reshape(Div(Sum(losses), Max(Sum(Where(isIgnored, zero, one)), one)), 1)
}
