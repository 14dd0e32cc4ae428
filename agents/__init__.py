"""What a debate is: problems, grading, personas, protocols, votes and traces."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
