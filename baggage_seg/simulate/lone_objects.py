"""Made-up objects without a bag, which are far quicker to make."""

import numpy as np

from baggage_seg.simulate.bag import draw_optics, is_plain_block
from baggage_seg.simulate.catalogues import HARDWARE, KINDS, look_for
from baggage_seg.simulate.sketch import Model, Sketch


def simulate_object(rng: np.random.Generator, kind: str) -> Model:
    designs, weights = list(KINDS[kind]), np.array(list(KINDS[kind].values()), float)
    while True:
        design, sketch = designs[rng.choice(len(designs), p=weights / weights.sum())], Sketch(rng)
        design(sketch)
        blur, cupping = draw_optics(rng)
        model = sketch.render(look_for(design, rng), blur=blur, cupping=cupping)
        if not (design in HARDWARE and is_plain_block(model)):
            return model
