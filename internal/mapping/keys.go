package mapping

import "github.com/itchyny/gojq"

// ResultKeys lists the keys that are spelled out in the object with which a program ends, if it ends with one.
func ResultKeys(program string) (keys []string) {
	query, err := gojq.Parse(program)
	if err != nil {
		return nil
	}
	for query.Op == gojq.OpPipe {
		query = query.Right
	}
	if query.Term == nil || query.Term.Object == nil || len(query.Term.SuffixList) > 0 {
		return nil
	}
	for _, member := range query.Term.Object.KeyVals {
		switch {
		case member.KeyString != nil && len(member.KeyString.Queries) == 0:
			keys = append(keys, member.KeyString.Str)
		case member.Key != "" && member.Key[0] != '$':
			keys = append(keys, member.Key)
		case member.Key != "" && member.Val == nil: // {$a} is short for {a: $a}
			keys = append(keys, member.Key[1:])
		}
	}
	return keys
}
