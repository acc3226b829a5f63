package virtualtopic

import (
	"math/big"
	"slices"
)

// maxExactCover is the most candidate names for which every combination is tried.
// Past it the choice is greedy: every filter is still served, perhaps by a name too many.
const maxExactCover = 12

// A candidate is a name with the set of filters that it matches.
type candidate struct {
	name    string
	filters *big.Int
}

// fewestNames picks the smallest set of names that leaves no subscription of the matches
// unserved. Among equals it picks the names that come first in matches.
func fewestNames(matches []match) []string {
	var candidates []candidate
	bits, byName, all := map[*subEntry]int{}, map[string]*big.Int{}, new(big.Int)
	for _, m := range matches {
		if _, known := bits[m.sub]; !known {
			bits[m.sub] = len(bits)
		}
		if byName[m.name] == nil {
			byName[m.name] = new(big.Int)
			candidates = append(candidates, candidate{m.name, byName[m.name]})
		}
		byName[m.name].SetBit(byName[m.name], bits[m.sub], 1)
		all.SetBit(all, bits[m.sub], 1)
	}
	if len(candidates) > maxExactCover {
		return greedyCover(candidates, all)
	}
	for size := 1; ; size++ {
		if names, ok := exactCover(candidates, all, size); ok {
			return names
		}
	}
}

func exactCover(candidates []candidate, unserved *big.Int, size int) ([]string, bool) {
	if size == 0 {
		return nil, unserved.Sign() == 0
	}
	for i, c := range candidates {
		if names, ok := exactCover(candidates[i+1:], new(big.Int).AndNot(unserved, c.filters), size-1); ok {
			return slices.Insert(names, 0, c.name), true
		}
	}
	return nil, false
}

func greedyCover(candidates []candidate, unserved *big.Int) (names []string) {
	for served := new(big.Int); unserved.Sign() != 0; {
		best, bestCount := candidate{}, 0
		for _, c := range candidates {
			if count := onesCount(served.And(c.filters, unserved)); count > bestCount {
				best, bestCount = c, count
			}
		}
		names = append(names, best.name)
		unserved.AndNot(unserved, best.filters)
	}
	return names
}

func onesCount(set *big.Int) (count int) {
	for _, word := range set.Bits() {
		for ; word != 0; word &= word - 1 {
			count++
		}
	}
	return count
}
