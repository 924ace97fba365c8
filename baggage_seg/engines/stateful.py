"""A handler's part of a checkpoint."""

import json
from typing import ClassVar


class Stateful:
    """``remembered`` names the attributes that a resumed run gets back. As JSON, they load with ``weights_only``."""

    remembered: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self.remembered})

    def load_state_dict(self, state: str) -> None:
        values = json.loads(state)
        for name in self.remembered:
            setattr(self, name, values.get(name, getattr(self, name)))  # an earlier release stored fewer
