"""Ask-and-tell optimisers that minimise over the unit cube."""

from tune_spaces.optimisers.cube import Axis, Cube, Optimiser, Ticket
from tune_spaces.optimisers.hawkfish import HawkFish
from tune_spaces.optimisers.paper import PaperHawkFish
from tune_spaces.optimisers.peers import Genetic, ParticleSwarm, RandomSearch, Tpe

__all__ = ["OPTIMISERS", "Axis", "Cube", "HawkFish", "Optimiser", "PaperHawkFish", "Ticket"]

OPTIMISERS: dict[str, type[Optimiser]] = {
    "hfoa": HawkFish,
    "hfoa-paper": PaperHawkFish,
    "pso": ParticleSwarm,
    "ga": Genetic,
    "random": RandomSearch,
    "tpe": Tpe,
}
