package tokenizer

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	ends = `"added_tokens":[{"content":"<s>","special":true}],
		"post_processor":{"single":[{"SpecialToken":{"id":"<s>"}},{},{"SpecialToken":{"id":"<s>"}}],"special_tokens":{"<s>":{"ids":[1]}}}`
	wordPieceFile = `{` + ends + `,"normalizer":{"type":"BertNormalizer","lowercase":true,"handle_chinese_chars":true},"pre_tokenizer":{"type":"BertPreTokenizer"},
		"model":{"type":"WordPiece","unk_token":"?","continuing_subword_prefix":"##","vocab":{"?":0,"<s>":1,"a":2,"ab":3,"##b":4,"##c":5,"水":6,"$":7}}}`
)

func unigramFile(chars []byte) string {
	return fmt.Sprintf(`{%s,"normalizer":{"type":"Sequence","normalizers":[{"type":"Precompiled","precompiled_charsmap":%q},{"type":"Replace","pattern":{"Regex":" {2,}"}}]},
		"pre_tokenizer":{"type":"Metaspace"},"model":{"type":"Unigram","unk_id":0,"vocab":[["<unk>",0],["<s>",0],["▁",-1],["▁a",-2],["▁ab",-3],["bc",-2],["c",-4]]}}`,
		ends, base64.StdEncoding.EncodeToString(chars))
}

// capitalA is a map with one key, which turns A into a.
func capitalA() []byte {
	var units [128]uint32
	units['A'] = 'A' | 1<<8 | 1<<10
	units['A'^1] = uint32(isValue)
	data, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, 4*uint32(len(units))), binary.LittleEndian, units)
	return append(data, "a\x00"...)
}

func TestEncode(t *testing.T) {
	for file, cases := range map[string]map[string][]int32{
		wordPieceFile: {
			"ÀBBC": {3, 4, 5}, "a水$a": {2, 6, 7, 2}, "abx a": {0, 2}, "a\u200bb\xffa": {3, 2}, "<s>": {0, 0, 0},
			"a" + strings.Repeat("b", maxWordRunes): {0}, "a a a a a a a a": {2, 2, 2, 2, 2, 2}, strings.Repeat(" ", MaxBytes) + "a": {},
		},
		unigramFile(capitalA()): {"Abc": {3, 5}, " ab\n\nc ": {4, 2, 6}, "a火火c": {3, 0, 6}, "<s>": {2, 0}},
	} {
		tokenizer, err := Parse([]byte(file))
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range cases {
			if got := tokenizer.Encode(text, 8); !slices.Equal(got, slices.Concat([]int32{1}, want, []int32{1})) {
				t.Errorf("%.20q gives %v, want %v between the ends", text, got, want)
			}
		}
	}
}

func FuzzTokenizer(f *testing.F) {
	f.Add(wordPieceFile, capitalA(), "Abc 水\xff")
	f.Add(unigramFile(capitalA()), []byte{4, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0x7F}, "A火")
	f.Fuzz(func(t *testing.T, file string, chars []byte, text string) {
		for _, file := range []string{file, unigramFile(chars)} {
			if tokenizer, err := Parse([]byte(file)); err == nil {
				if tokens := tokenizer.Encode(text, 16); len(tokens) > 16 || slices.Min(tokens) < 0 || int(slices.Max(tokens)) >= tokenizer.Size() {
					t.Errorf("the tokens are %v, of %d", tokens, tokenizer.Size())
				}
			}
		}
	})
}
