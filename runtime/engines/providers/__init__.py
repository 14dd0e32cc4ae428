"""How the servers that speak OpenAI's protocol differ: in what they take, send and complain of."""
