from jhdbm import dbm
from jhdbm.dbm import Bernoulli, Categorical, Gaussian, Multinomial, Spin, Unit
from jhdbm.loop import Batch, Diverged
