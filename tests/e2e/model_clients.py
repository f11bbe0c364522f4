"""One small agent for each model API, on the provider's own client.

`ask(question, search, stream)` lets the model call `search` once, and returns the reply as the client read it.
Anthropic's and Google's clients take seconds to import, so only the worker that runs their tests imports them.
"""

import json

import ollama
import openai

MODEL, EMBEDDER, SYSTEM = "stand-in", "stand-in-embedding", "Answer from the handbook."
# None looks like its provider's keys, so only the place in which it is sent shows that it is secret.
KEYS = {
    name: f"{name}-walnut-ferry-42" for name in ("openai", "azure", "anthropic", "gemini", "vertex", "ollama", "url")
}


class Responses:
    """The provider keeps the history."""

    backend = "openai"

    def __init__(self, url):
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEYS["openai"], max_retries=0)

    def embed(self, texts):
        return [row.embedding for row in self.client.embeddings.create(model=EMBEDDER, input=texts).data]

    def respond(self, stream, **request):
        request |= {"model": MODEL, "instructions": SYSTEM}
        if not stream:
            return self.client.responses.create(**request)
        with self.client.responses.stream(**request) as events:
            return events.get_final_response()

    def ask(self, question, search, stream):
        first = self.respond(stream, input=question)
        call = first.output[-1]
        result = {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": search(**json.loads(call.arguments)),
        }
        return self.respond(stream, **self.following(question, first, result)).output_text

    def following(self, question, response, result):
        return {"previous_response_id": response.id, "input": [result]}


class AzureResponses(Responses):
    """The client sends the history again."""

    def __init__(self, url):
        self.client = openai.AzureOpenAI(azure_endpoint=url, api_key=KEYS["azure"], api_version="1", max_retries=0)

    def following(self, question, response, result):
        output = [item.model_dump(exclude_none=True, exclude={"parsed_arguments"}) for item in response.output]
        return {"input": [{"role": "user", "content": question}, *output, result]}


class Anthropic:
    backend, embed = "anthropic", None

    def __init__(self, url):
        import anthropic

        self.client = anthropic.Anthropic(base_url=url, api_key=KEYS["anthropic"], max_retries=0)

    def respond(self, stream, messages):
        request = {"model": MODEL, "max_tokens": 2048, "system": SYSTEM, "messages": messages}
        request |= {"thinking": {"type": "enabled", "budget_tokens": 1024}}
        if not stream:
            return self.client.messages.create(**request)
        with self.client.messages.stream(**request) as events:
            return events.get_final_message()

    def ask(self, question, search, stream):
        messages = [{"role": "user", "content": question}]
        blocks = self.respond(stream, messages).content
        result = {"type": "tool_result", "tool_use_id": blocks[-1].id, "content": search(**blocks[-1].input)}
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
        return self.respond(stream, messages).content[-1].text


class AnthropicOnVertex(Anthropic):
    def __init__(self, url):
        import anthropic

        self.client = anthropic.AnthropicVertex(
            base_url=f"{url}/v1", region="r", project_id="p", access_token=KEYS["vertex"], max_retries=0
        )


class Gemini:
    backend = "gemini"

    def __init__(self, url):
        from google import genai

        self.client = genai.Client(vertexai=False, api_key=KEYS["gemini"], http_options={"base_url": url})

    def embed(self, texts):
        return [row.values for row in self.client.models.embed_content(model=EMBEDDER, contents=texts).embeddings]

    def ask(self, question, search, stream):
        from google.genai import types

        config = {"system_instruction": SYSTEM, "thinking_config": {"include_thoughts": True}}
        chat = self.client.chats.create(model=MODEL, config=config)

        def send(message):
            chunks = chat.send_message_stream(message) if stream else [chat.send_message(message)]
            return [part for chunk in chunks for part in chunk.parts if not part.thought]

        call = send(question)[-1].function_call
        result = types.Part.from_function_response(name=call.name, response={"result": search(**call.args)})
        return "".join(part.text for part in send(result))


class Vertex(Gemini):
    def __init__(self, url):
        from google import genai
        from google.oauth2.credentials import Credentials

        account = {"project": "p", "location": "r", "credentials": Credentials(KEYS["vertex"])}
        self.client = genai.Client(vertexai=True, **account, http_options={"base_url": url})


class Ollama:
    backend = "ollama"

    def __init__(self, url):
        self.client = ollama.Client(url, headers={"Authorization": f"Bearer {KEYS['ollama']}"})

    def embed(self, texts):
        return list(self.client.embed(EMBEDDER, texts).embeddings)

    def respond(self, stream, messages):
        response = self.client.chat(MODEL, messages, stream=stream, think=True)
        pieces = [chunk.message for chunk in (response if stream else [response])]
        calls = [call for piece in pieces for call in piece.tool_calls or ()]
        return ollama.Message(role="assistant", content="".join(piece.content for piece in pieces), tool_calls=calls)

    def ask(self, question, search, stream):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        asks = self.respond(stream, messages)
        result = {"role": "tool", "tool_name": "search", "content": search(**asks.tool_calls[0].function.arguments)}
        return self.respond(stream, [*messages, asks, result]).content


CLIENTS = (Responses, AzureResponses, Anthropic, AnthropicOnVertex, Gemini, Vertex, Ollama)


def refusals():
    """What the clients raise when the server answers with an error."""
    import anthropic
    from google.genai import errors

    return openai.APIStatusError, anthropic.APIStatusError, errors.APIError, ollama.ResponseError
