package layout

import (
	"math"

	"hipdnn/internal/base/num"
	"hipdnn/tensor/index"
)

// Shared places a tile in shared memory with an XOR swizzle, whose parameters are Triton's.
//
// A line is a row or a column of the tile, whichever runs along the Fast axis, and is cut into vectors of Vec elements.
// In line n, vector v is stored in place v ^ (n / PerPhase % MaxPhase). The lanes that read one vector of each line
// then meet different banks. With MaxPhase 4:
//
//	line 0:  0 1 2 3
//	line 1:  1 0 3 2
//	line 2:  2 3 0 1
//	line 3:  3 2 1 0
type Shared struct {
	Shape                   Coord
	Fast                    int
	Vec, PerPhase, MaxPhase int
	// Panel, unless it is 0, cuts the tile into panels whose lines have that length. They are stored one after another.
	Panel int
	// Terms give a more general swizzle, where that one leaves conflicts. MaxPhase is then 1.
	Terms [2]SwizzleTerm
}

// SwizzleTerm XORs one bit field of an element's offset into another, as CuTe's Swizzle does:
//
//	offset ^= (offset >> From & (1<<Bits - 1)) << To
//
// With Bits=3, From=6 and To=3 on 16-bit elements, this is the 128-byte swizzle that TMA and wgmma expect.
type SwizzleTerm struct{ To, From, Bits int }

// mask returns what the term XORs into an offset.
func (t SwizzleTerm) mask(offset int) int {
	field := (offset >> t.From) & (1<<t.Bits - 1)
	return field << t.To
}

// bankBytes is the width of one bank.
const bankBytes = 4

// Offset returns the place of a coordinate, in elements.
func (s Shared) Offset(p Point) index.Expr {
	if s.Panel > 0 {
		panel := p[s.Fast].Div(s.Panel)
		s.Shape[s.Fast], s.Panel, p[s.Fast] = s.Panel, 0, p[s.Fast].Mod(s.Panel)
		return panel.Mul(s.Shape[0] * s.Shape[1]).Add(s.Offset(p))
	}
	line, x, span := p[1-s.Fast], p[s.Fast], s.Vec*s.MaxPhase
	if s.Terms[0].Bits > 0 {
		return s.applyTerms(line.Mul(s.Shape[s.Fast]).Add(x))
	}
	swizzled := x.Div(s.Vec).Mod(s.MaxPhase).Xor(line.Div(s.PerPhase).Mod(s.MaxPhase))
	return line.Mul(s.Shape[s.Fast]).Add(x.Div(span).Mul(span), swizzled.Mul(s.Vec), x.Mod(s.Vec))
}

func (s Shared) applyTerms(place index.Expr) index.Expr {
	a, b := s.Terms[0], s.Terms[1]
	if b.Bits == 0 {
		b.To = a.To
	}
	unit := 1 << min(a.To, b.To)
	span := 1 << max(a.To+a.Bits, b.To+b.Bits)
	bits := place.Div(unit).Mod(span / unit)
	for _, t := range s.Terms {
		bits = bits.Xor(place.Div(1 << t.From).Mod(1 << t.Bits).Mul(1 << t.To / unit))
	}
	return place.Div(span).Mul(span).Add(bits.Mul(unit), place.Mod(unit))
}

// offset is Offset for numbers. It is linear over GF(2).
func (s Shared) offset(c Coord) int {
	line := c[1-s.Fast]
	phase := line / s.PerPhase % s.MaxPhase
	place := line*s.Shape[s.Fast] + (c[s.Fast] ^ (phase * s.Vec))
	return place ^ s.Terms[0].mask(place) ^ s.Terms[1].mask(place)
}

// CoordAt returns the coordinate that lies at a place. It serves only for tiles without panels.
func (s Shared) CoordAt(place int) Coord {
	unswizzled := func(place int) (c Coord) {
		c[1-s.Fast], c[s.Fast] = place/s.Shape[s.Fast], place%s.Shape[s.Fast]
		return c
	}
	// A swizzle XORs bits that it leaves alone into others, so it is its own inverse.
	return unswizzled(s.offset(unswizzled(place)))
}

// Access is one wave-wide read or write: each lane moves Width neighbours along the fast axis.
type Access struct {
	Lane  []Coord
	Width int
}

// Banks describes a chip's shared memory: Count banks of four bytes.
type Banks struct {
	Count int
	// ServedTogether gives, by bytes per lane, the lanes that are served together, as the lane numbers
	// whose XORs give those served with lane 0. Otherwise neighbouring lanes are.
	ServedTogether map[int][]int
}

// Conflicts returns how many times longer an access takes than one that meets no bank twice.
//
// The lanes served together form a vector space, and so do the words they touch. Words that share a
// bank form the kernel of the map from words to banks, so their number follows from two ranks.
func (s Shared) Conflicts(a Access, elementSize int, banks Banks) int {
	bytes := max(a.Width*elementSize, bankBytes)
	together, ok := banks.ServedTogether[bytes]
	if !ok {
		for _, c := range Run(0, 1, min(banks.Count*bankBytes/bytes, 1<<len(a.Lane))) {
			together = append(together, c[0])
		}
	}
	var words, hit []int
	for _, lane := range together {
		offset := 0
		for bit, c := range a.Lane {
			if lane&(1<<bit) != 0 {
				offset ^= s.offset(c)
			}
		}
		word := offset * elementSize / bytes
		words, hit = append(words, word), append(hit, word%(banks.Count*bankBytes/bytes))
	}
	return 1 << (rank(words) - rank(hit))
}

// rank returns the dimension of the space that the vectors span over GF(2).
func rank(vectors []int) int {
	var basis []int
	for _, v := range vectors {
		for _, b := range basis {
			v = min(v, v^b) // Gaussian elimination: this clears b's highest bit in v
		}
		if v != 0 {
			basis = append(basis, v)
		}
	}
	return len(basis)
}

// Swizzle returns the placement with the fewest conflicts that keeps each access's vectors whole.
func Swizzle(shape Coord, fast, elementSize int, banks Banks, accesses ...Access) Shared {
	widest := 1
	for _, a := range accesses {
		widest = max(widest, a.Width)
	}
	plain := Shared{Shape: shape, Fast: fast, Vec: shape[fast], PerPhase: 1, MaxPhase: 1}
	best, least := plain, math.MaxInt
	try := func(s Shared) {
		cost := 0
		for _, a := range accesses {
			cost += s.Conflicts(a, elementSize, banks)
		}
		if cost < least {
			best, least = s, cost
		}
	}
	try(plain)
	for phases := 2; phases <= 16 && least > len(accesses); phases *= 2 {
		for unit := widest; unit*phases <= shape[fast]; unit *= 2 {
			for shift := range min(4, num.Log2(shape[1-fast])) {
				try(Shared{Shape: shape, Fast: fast, Vec: unit, PerPhase: 1 << shift, MaxPhase: phases})
			}
		}
	}
	if least > len(accesses) { // some access has conflicts, so try each term, and then each pair
		all := swizzleTerms(num.Log2(widest), num.Log2(bankBytes*banks.Count/elementSize), num.Log2(shape[0]*shape[1]))
		for i := -1; i < len(all) && least > len(accesses); i++ {
			for _, plain.Terms[0] = range all[i+1:] {
				if i >= 0 {
					plain.Terms[1] = all[i]
				}
				try(plain)
			}
		}
	}
	return best
}

// swizzleTerms lists the terms that leave a vector's own bits alone, and XOR higher bits into those that select the
// bank.
func swizzleTerms(vectorBits, bankBits, allBits int) (all []SwizzleTerm) {
	for bits := bankBits - vectorBits; bits > 0; bits-- {
		for to := vectorBits; to+bits <= bankBits; to++ {
			for from := bankBits; from+bits <= allBits; from++ {
				all = append(all, SwizzleTerm{to, from, bits})
			}
		}
	}
	return all
}

// TMASwizzle returns the placement that TMA writes and wgmma reads: panels with lines of 32, 64 or 128 bytes, in which
// bits 7 and up of an address are XORed into bits 4 and up. See "Swizzling Modes" in the PTX ISA.
// The lines are as long as they may be, up to so many bytes.
func TMASwizzle(shape Coord, fast, elementSize, lineBytes int) Shared {
	const unit, widest = 16, 128
	bytes := min(lineBytes, widest)
	return Shared{
		Shape: shape, Fast: fast, Vec: unit / elementSize, PerPhase: widest / bytes, MaxPhase: bytes / unit,
		Panel: bytes / elementSize,
	}
}

// Unswizzled returns where a coordinate would lie without the swizzle. TMA and wgmma take such addresses.
func (s Shared) Unswizzled(p Point) index.Expr {
	s.MaxPhase = 1
	return s.Offset(p)
}
