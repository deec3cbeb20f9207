"""The baseline systems, and their registry `SYSTEMS`: every system class imported here, by its `name`.

Each system imports its heavy libraries in `fit`, so that listing the systems is instant.
"""

# isort: skip_file
# The order of the imports is the order of `SYSTEMS`, and of `blindrun-baseline list`.
from blindrun_baselines.systems.base import System as System
from blindrun_baselines.systems.constant import Constant as Constant
from blindrun_baselines.systems.ngrams import CharNgram as CharNgram
from blindrun_baselines.systems.ngrams import WordNgram as WordNgram
from blindrun_baselines.systems.stack import NgramStack as NgramStack
from blindrun_baselines.systems.grid_search import CharPca as CharPca
from blindrun_baselines.systems.grid_search import MeanEmbedding as MeanEmbedding
from blindrun_baselines.systems.shallow_cnn import ShallowCnn as ShallowCnn
from blindrun_baselines.systems.frozen_sequence import FrozenSequence as FrozenSequence
from blindrun_baselines.systems.dense_embedding import DenseEmbedding as DenseEmbedding
from blindrun_baselines.systems.astralis import NgramCnn as NgramCnn
from blindrun_baselines.systems.astralis import Cbow as Cbow
from blindrun_baselines.systems.finetune import Finetune as Finetune
from blindrun_baselines.systems.encoder_ridge import House as House
from blindrun_baselines.systems.gae import Gae as Gae
from blindrun_baselines.systems.hagnn import Hagnn as Hagnn
from blindrun_baselines.systems.user_gcn import UserGcn as UserGcn
from blindrun_baselines.systems.keyword_lstm import KeywordLstm as KeywordLstm
from blindrun_baselines.systems.debias import Debias as Debias
from blindrun_baselines.systems.prompt import Prompt as Prompt

SYSTEMS: dict[str, type[System]] = {
    value.name: value
    for value in list(globals().values())
    if isinstance(value, type) and issubclass(value, System) and value is not System
}
