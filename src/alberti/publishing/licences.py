"""The licences of the encoders that Alberti chooses among, as their own cards state them."""

LICENCES = {
    "albert/albert-base-v2": "Apache-2.0",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "Apache-2.0",
    "cross-encoder/ms-marco-MiniLM-L12-v2": "Apache-2.0",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "Apache-2.0",
    "cross-encoder/nli-MiniLM2-L6-H768": "Apache-2.0",
    "deepset/tinyroberta-squad2": "CC-BY-4.0",
    "intfloat/e5-small-v2": "MIT",
    "sentence-transformers/all-MiniLM-L6-v2": "Apache-2.0",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "Apache-2.0",
}


def licence_of(source: str) -> str | None:
    """The licence of a hub id, which may have `@` and a revision; None if it is not listed."""
    return LICENCES.get(source.partition("@")[0])
