"""CityLearn's district of buildings as a team. The package itself is imported only when needed."""

from rlctl.envs.citylearn._baselines import Outcome
from rlctl.envs.citylearn._data_set import DataSet
