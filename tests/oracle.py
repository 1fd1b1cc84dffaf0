"""The same tokens through transformers, our PyTorch model and our engine."""

import torch
import transformers

from alberti import checkpoint
from alberti.engine.network import Network
from alberti.nn import Model
from alberti.text import Tokens, pack


def ragged(vocabulary, lengths=(9, 3, 17, 1), reads_all=False):
    generator = torch.Generator().manual_seed(0)
    return [
        Tokens(
            torch.randint(5, vocabulary, (n,), generator=generator).tolist(),
            second=n // 2 + 1,
            reads=range(n) if reads_all else (0,),
        )
        for n in lengths
    ]


def random_model(architecture, **shape):
    """A model of transformers' own making, with no tensor left at zero or one."""
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**shape)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


@torch.no_grad()
def through_transformers(model, tokens):
    ids = torch.tensor([tokens.ids])
    return model(ids, token_type_ids=(torch.arange(ids.shape[1]) >= tokens.second).long()[None])


@torch.no_grad()
def through_torch(folder, sequences, head=None):
    batch = pack(sequences)
    inputs = map(torch.as_tensor, (batch.ids, batch.lengths, batch.segments, batch.reads))
    return Model.load(folder, head)(*inputs).numpy()


def through_engine(folder, sequences, head=None):
    model = checkpoint.read(folder)
    return Network(model.config, head or model.head, model.weights, threads=1)(pack(sequences))
