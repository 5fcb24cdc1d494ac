"""Lists of changes to one recipe."""

from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import StrictModel, read_mapping, validate_model
from wdci_training.recipe import RECIPES, locate


class Ablations(StrictModel):
    recipe: str
    variants: dict[str, list[str]]  # a name, and KEY=VALUE changes

    def select_variants(self, names: list[str] | None) -> dict[str, list[str]]:
        if unknown := [name for name in names or [] if name not in self.variants]:
            raise WdciError(f"no variant {unknown[0]!r}; there are {', '.join(self.variants)}")
        return {name: self.variants[name] for name in names or self.variants}


def load_ablations(name: str) -> Ablations:
    path = locate(name, RECIPES / "ablations")
    return validate_model(Ablations, read_mapping(path), path)
