"""Writes reference.jsonl: what sentence-transformers makes of some texts. Run it in this folder."""

import base64
import json

from sentence_transformers import SentenceTransformer

PREFIXES = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "",
    "sentence-transformers/all-MiniLM-L6-v2": "",
    "intfloat/e5-small-v2": "query: ",
}
TEXTS = [
    "There is water all over the basement floor.",
    "home/bedroom/temperature",
    "地下室的地板上全是水，请检查一下！",
    "客厅 temperature 是 23.5℃",
    "🔥🔥 smoke in the garage 🚒 👨‍👩‍👧 ❤️ 🫠🫠",
    '{"temp":21.5,"humidity":40,"room":"kitchen"}',
    '{\n\t"alarm": true,\r\n\t"part": "XK-2041/b"\n}',
    "Café, cafe\u0301, Straße, İstanbul, ＷＩＤＥ ﬁre ½",
    "Вода в подвале 玄関のドア ｾﾝｻｰ 지하실",
    "  zero\u200bwidth\u00a0and\x01control\u3000 ",
    "",
    "The pump is running dry again. " * 20,
]

with open("reference.jsonl", "w", encoding="utf-8") as out:
    for name, prefix in PREFIXES.items():
        model = SentenceTransformer(name, device="cpu")
        model.max_seq_length = 128
        for text in TEXTS:
            tokens = model.tokenizer(prefix + text, truncation=True, max_length=128)["input_ids"]
            vector = model.encode(prefix + text, normalize_embeddings=True)
            # Every eighth value is enough to show a difference, as little-endian float32.
            sample = base64.b64encode(vector[::8].astype("<f4").tobytes()).decode()
            case = {"model": name, "text": text, "tokens": tokens, "sample": sample}
            print(json.dumps(case, ensure_ascii=False, separators=(",", ":")), file=out)
