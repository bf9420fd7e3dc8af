"""The page of `dx12lab app`, with its notebook and its Voila template."""
