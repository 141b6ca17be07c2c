"""Drawing texts from a model: the loop, the choice of a token and the controls."""
