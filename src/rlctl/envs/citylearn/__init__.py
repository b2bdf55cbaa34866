"""CityLearn's district of buildings as a team. The package itself is imported only when needed."""

from rlctl.envs.citylearn._baselines import RULES, Outcome, play_baselines
from rlctl.envs.citylearn._district import District, open_district
from rlctl.envs.citylearn._schema import schema_code

__all__ = ["RULES", "District", "Outcome", "open_district", "play_baselines", "schema_code"]
