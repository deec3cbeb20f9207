"""The stored types of torch. Tensors are stored without a device, and load on the CPU."""

from collections.abc import Callable
from typing import Any

from blindrun_baselines.serialisation.stored_type import Fields, StoredType, UnsupportedValueError, read_attributes


def _get_tensor_fields(tensor: Any) -> Fields:
    import torch

    if tensor.layout != torch.strided:
        raise UnsupportedValueError(f"a tensor with the layout {tensor.layout}")
    is_bfloat16, tensor = tensor.dtype == torch.bfloat16, tensor.detach().cpu()
    # NumPy has no bfloat16, so its bits are stored as int16.
    return {"data": (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy(), "is_bfloat16": is_bfloat16}


def _build_tensor(_: Any, fields: Fields) -> Any:
    import torch

    tensor = torch.from_numpy(fields["data"])
    return tensor.view(torch.bfloat16) if fields["is_bfloat16"] else tensor


def _get_module_fields(module: Any) -> Fields:
    if module._forward_hooks or module._forward_pre_hooks:
        raise UnsupportedValueError(f"a {type(module).__name__} with forward hooks")
    return {"training": module.training}


def declare_layer(
    name: str, path: str, argument_names: str = "", get_arguments: Callable[[Any], Fields] | None = None
) -> StoredType:
    """Declare a library's layer, or a subclass of one: it is stored as constructor arguments and a state dict.

    `argument_names` are separated by spaces. They are read from the layer's attributes, or from what
    `get_arguments(layer)` returns. A file's other arguments are ignored, and `bias` follows from the weights.
    """
    names = [name for name in argument_names.split() if name != "bias"]

    def get_fields(layer: Any) -> Fields:
        arguments = get_arguments(layer) if get_arguments else {name: getattr(layer, name) for name in names}
        return _get_module_fields(layer) | {"arguments": arguments, "weights": dict(layer.state_dict())}

    def build(cls: Any, fields: Fields) -> Any:
        import torch

        arguments = {name: fields["arguments"][name] for name in names}
        if "bias" in argument_names.split():
            arguments["bias"] = any("bias" in key for key in fields["weights"])
        if "num_embeddings" in arguments:  # its initialiser takes a second to import on the meta device
            arguments["_weight"] = fields["weights"]["weight"]
        with torch.device("meta"):  # allocates nothing, and draws no random numbers
            layer = cls(**arguments)
        layer.load_state_dict(fields["weights"], assign=True)
        return layer.train(fields["training"])

    return StoredType(name, path, get_fields, build)


def declare_network(name: str, path: str, /, **attribute_names: str) -> StoredType:
    """Declare a module that consists of its attributes. Each keyword is a stored name, and its value the attribute."""

    def build(cls: Any, fields: Fields) -> Any:
        import torch

        network = object.__new__(cls)
        torch.nn.Module.__init__(network)
        for stored_name, attribute in attribute_names.items():
            value = fields[stored_name]
            setattr(network, attribute, torch.nn.Buffer(value) if type(value) is torch.Tensor else value)
        network.training = fields["training"]
        return network

    return StoredType(
        name, path, lambda network: _get_module_fields(network) | read_attributes(network, attribute_names), build
    )


def _declare_container(name: str, path: str) -> StoredType:
    def build(cls: Any, fields: Fields) -> Any:
        container = cls()
        for key, layer in fields["layers"].items():
            container.add_module(key, layer)
        container.training = fields["training"]
        return container

    return StoredType(name, path, lambda layers: _get_module_fields(layers) | {"layers": dict(layers._modules)}, build)


def _get_encoder_layer_arguments(layer: Any) -> Fields:
    if not layer.activation_relu_or_gelu or type(layer.activation).__name__ == "GELU":
        raise UnsupportedValueError(f"a TransformerEncoderLayer with the activation {layer.activation!r}")
    return {
        "d_model": layer.self_attn.embed_dim,
        "nhead": layer.self_attn.num_heads,
        "dim_feedforward": layer.linear1.out_features,
        "dropout": layer.dropout.p,
        "activation": "relu" if layer.activation_relu_or_gelu == 1 else "gelu",
        "layer_norm_eps": layer.norm1.eps,
        "batch_first": layer.self_attn.batch_first,
        "norm_first": layer.norm_first,
    }


LINEAR_ARGUMENTS = "in_features out_features bias"
CONVOLUTION_ARGUMENTS = "in_channels out_channels kernel_size stride padding dilation groups bias padding_mode"
BATCH_NORM_ARGUMENTS = "num_features eps momentum affine track_running_stats"
_RECURRENT_ARGUMENTS = "input_size hidden_size num_layers bias batch_first dropout bidirectional"

TORCH_TYPES = [
    StoredType("tensor", "torch:Tensor", _get_tensor_fields, _build_tensor),
    StoredType(
        "parameter",
        "torch.nn:Parameter",
        lambda parameter: {"tensor": parameter.data, "requires_grad": parameter.requires_grad},
        lambda cls, fields: cls(fields["tensor"], fields["requires_grad"]),
    ),
    _declare_container("layer-sequence", "torch.nn:Sequential"),
    _declare_container("layer-list", "torch.nn:ModuleList"),
    declare_layer("linear", "torch.nn:Linear", LINEAR_ARGUMENTS),
    declare_layer("convolution", "torch.nn:Conv1d", CONVOLUTION_ARGUMENTS),
    declare_layer(
        "embedding",
        "torch.nn:Embedding",
        "num_embeddings embedding_dim padding_idx max_norm norm_type scale_grad_by_freq sparse",
    ),
    declare_layer("lstm", "torch.nn:LSTM", f"{_RECURRENT_ARGUMENTS} proj_size"),
    declare_layer("gru", "torch.nn:GRU", _RECURRENT_ARGUMENTS),
    declare_layer(
        "transformer-encoder-layer",
        "torch.nn:TransformerEncoderLayer",
        "d_model nhead dim_feedforward dropout activation layer_norm_eps batch_first norm_first bias",
        _get_encoder_layer_arguments,
    ),
    declare_layer("layer-norm", "torch.nn:LayerNorm", "normalized_shape eps elementwise_affine bias"),
    declare_layer("batch-norm", "torch.nn:BatchNorm1d", BATCH_NORM_ARGUMENTS),
    declare_layer("dropout", "torch.nn:Dropout", "p inplace"),
    declare_layer("flatten", "torch.nn:Flatten", "start_dim end_dim"),
    declare_layer("relu", "torch.nn:ReLU", "inplace"),
    declare_layer("gelu", "torch.nn:GELU", "approximate"),
    declare_layer("tanh", "torch.nn:Tanh"),
    declare_layer("sigmoid", "torch.nn:Sigmoid"),
]
