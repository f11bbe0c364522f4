"""The second process: everything that is too slow or too fragile for the relay.

intake        reads captures from the relay's pipe, and confirms each once it is settled
exchanges     makes a `Capture` an `Exchange`: `decoding` inflates its bodies, `secrets` removes its keys
              (where `signs` sees any, and across a stream's events in `streams`), `nesting` bounds its depth
redaction     puts pseudonyms in the place of personal data, if that is asked for
journalling   writes batches; waits for a lock, and counts what it cannot write as a gap
deriver       a third process of low priority that runs `derive`, from the journal to the graph
budget        what one exchange may cost to derive; `turns` counts the deaths that it caused
"""
