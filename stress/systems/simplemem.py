"""The simplemem library, on its embedded LanceDB. Its own search plans and reviews, with the system's model."""

# The library is optional, and has no type annotations.
# pyright: basic, reportMissingImports=false, reportAttributeAccessIssue=false

from __future__ import annotations

from typing import Any

from .base import Conversation, Setup


class _Embedder:
    """In place of the library's local model: systems compare fairly only on the same embedder."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self.dimension = setup, setup.width()
        self.failure: Exception | None = None

    def encode_documents(self, texts: list[str]) -> Any:
        import numpy

        try:
            vectors = numpy.array(self._setup.embed(texts))
        except Exception as error:
            self.failure = error
            raise
        # The library ranks by Euclidean distance, and counts on unit vectors.
        return vectors / numpy.maximum(numpy.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def encode_single(self, text: str, is_query: bool = False) -> Any:
        return self.encode_documents([text])[0]


class SimpleMem:
    def __init__(self, setup: Setup) -> None:
        from simplemem import SimpleMemConfig, set_config, system

        self._embedder = _Embedder(setup)
        system.EmbeddingModel = lambda: self._embedder
        set_config(
            SimpleMemConfig(
                openai_api_key=setup.llm.key,
                openai_base_url=setup.llm.url,
                llm_model=setup.llm.model,
                lancedb_path=str(setup.folder / "lancedb"),
                use_streaming=False,
            )
        )
        self._memory = system.SimpleMemSystem()

    def store_conversation(self, conversation: Conversation) -> None:
        for message in conversation:
            self._memory.add_dialogue(message["role"].title(), message["content"])

    def finalize(self) -> None:
        self._memory.finalize()

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> list[str]:
        """It makes several searches of `k` hits each, and merges them."""
        retriever = self._memory.hybrid_retriever
        retriever.semantic_top_k, self._embedder.failure = k, None
        entries = retriever.retrieve(query)
        if self._embedder.failure:  # The library takes a failed search for an empty one.
            raise self._embedder.failure
        return [entry.lossless_restatement for entry in entries[:k]]

    def get_all_memories(self) -> list[str]:
        return [entry.lossless_restatement for entry in self._memory.get_all_memories()]
