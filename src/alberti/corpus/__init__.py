"""Raw text to pretraining examples: documents, a tokenizer, a store of tokens, pairs and masks."""
