"""Vision-language models and encoders, over transformers, servers and Ray."""
