"""Graphs and functions, read from their protocol buffers into a form that is quick to walk."""

import heapq
import json
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from ...dry.ledger import Place
from . import compat

FORWARD, BACKWARD, UPDATE = "forward", "backward", "optimizer"
CONTROL = -1
SHAPE_RULES = "_oomph_shape_rules"  # an attribute, so that it survives Grappler: see custom.py
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type"}

Port = Tuple[str, int]


class Source(NamedTuple):
    """Where an operation came from."""

    place: Optional[Place]
    module: str
    kind: str


class Unmodelled(Exception):
    """Its text completes "oomph cannot model"."""


class Node:
    def __init__(self, name: str, operation: str, attributes: Dict[str, Any], source: Source, device: Any) -> None:
        """Attributes are plain values, as eager execution takes them. A device of None is the caller's."""
        self.name, self.operation, self.attributes, self.source = name, operation, attributes, source
        self.device: Optional[int] = device
        self.definition = compat.definition_of(operation)
        self.inputs: List[Port] = []  # data first
        self.arity = self.rank = 0
        self.consumers: List[Tuple[int, Node, int]] = []  # which output, to whom, as which input
        self.signature = (operation, repr(sorted(attributes.items())) if operation != "Const" else "")
        self.is_loop_head = False
        self.constant: Any = None
        self.results_given: Dict[Any, List[Any]] = {}  # by a Python function, for each set of arguments
        self.shape_rules: Dict[str, Any] = {}
        self._output_types: Optional[List[Any]] = None

    def output_types(self) -> List[Any]:
        if self._output_types is None:
            kinds = (kind for _, group in self.output_groups() for kind in group)
            self._output_types = [compat.dtypes.as_dtype(kind).base_dtype for kind in kinds]
        return self._output_types

    def output_groups(self) -> Iterable[Tuple[str, Sequence[int]]]:
        for output in self.definition.output_arg:
            if output.type_list_attr:
                yield output.name, self.attributes[output.type_list_attr]
            else:
                count = self.attributes[output.number_attr] if output.number_attr else 1
                yield output.name, [self.attributes[output.type_attr] if output.type_attr else output.type] * count

    def flat_attributes(self) -> Tuple[Any, ...]:
        return tuple(part for pair in self.attributes.items() for part in pair)

    def attribute_protos(self) -> Dict[str, Any]:
        given = self.attributes
        return {a.name: _to_proto(given[a.name], a.type) for a in self.definition.attr if a.name in given}


def _plain(kind: str, value: Any) -> Any:
    if kind == "shape":
        return None if value.unknown_rank else [None if side.size < 0 else side.size for side in value.dim]
    return value.name if kind == "func" else value


def _from_proto(proto: Any, kind: str) -> Any:
    if kind.startswith("list("):
        kind = kind[5:-1]
        return [_plain(kind, value) for value in getattr(proto.list, _FIELDS.get(kind, kind))]
    return _plain(kind, getattr(proto, _FIELDS.get(kind, kind)))


def _to_proto(value: Any, kind: str) -> Any:
    is_list = kind.startswith("list(")
    kind = kind[5:-1] if is_list else kind
    conversions: Dict[str, Callable[[Any], Any]] = {
        "shape": lambda shape: compat.TensorShape(shape).as_proto(),
        "func": lambda function: {"name": getattr(function, "name", function)},
        "string": lambda text: text.encode() if isinstance(text, str) else text,
        "type": lambda dtype: compat.dtypes.as_dtype(dtype).as_datatype_enum,
    }
    convert, field = conversions.get(kind, lambda same: same), _FIELDS.get(kind, kind)
    if is_list:
        return compat.AttrValue(list={field: [convert(part) for part in value]})
    return compat.AttrValue(**{field: convert(value)})


def with_defaults(operation: str, given: Dict[str, Any]) -> Dict[str, Any]:
    """Eager execution leaves an attribute at None for its default."""
    attributes = {}
    for attribute in compat.definition_of(operation).attr:
        value = given.get(attribute.name)
        if value is None and attribute.HasField("default_value"):
            value = _from_proto(attribute.default_value, attribute.type)
        attributes[attribute.name] = value
    return attributes


def rules_in(proto: Any) -> Dict[str, Any]:
    """For each output by its number: its shape, or the position of the input that has the same."""
    return dict(json.loads(proto.attr[SHAPE_RULES].s)) if SHAPE_RULES in proto.attr else {}


def port_of(reference: str) -> Port:
    if reference.startswith("^"):
        return reference[1:], CONTROL
    name, _, index = reference.partition(":")
    return name, int(index or 0)


class Program:
    """A graph that is ready to run. Its arguments are _Arg nodes, by name."""

    def __init__(self, nodes: List[Node], arguments: List[str], results: List[Port], library: "Library") -> None:
        self.arguments, self.results, self.library = arguments, results, library
        self.nodes = {node.name: node for node in nodes}
        self.roots = [node for node in nodes if not node.inputs]
        self.holds: List[Any] = []  # its constants stay on the device for as long as it is cached
        self.is_compiled = False
        for node in nodes:
            node.arity = sum(index != CONTROL for _, index in node.inputs)
            for position, (name, index) in enumerate(node.inputs):
                producer = self.nodes[name]
                producer.consumers.append((index, node, position))
                node.is_loop_head = node.is_loop_head or producer.operation.endswith("NextIteration")
        self.rank(nodes)

    def rank(self, nodes: Sequence[Node]) -> None:
        """Numbers them as loading the graph does: of those whose inputs are there, the first in the list goes next."""
        places = {node: place for place, node in enumerate(nodes)}
        waits = {node: len(node.inputs) - node.is_loop_head for node in nodes}
        ready = sorted(places[node] for node in self.roots)
        for rank in range(len(nodes)):
            if ready:
                node = nodes[heapq.heappop(ready)]
                node.rank = rank
                for _, consumer, _ in node.consumers:
                    waits[consumer] -= 1
                    if not waits[consumer]:
                        heapq.heappush(ready, places[consumer])


class Library:
    """Reads a graph, and the functions that it calls."""

    def __init__(self, graph: Any, source_of: Callable[[str], Source], device_of: Callable[[str], Any]) -> None:
        self._graph, self._source_of, self._device_of = graph, source_of, device_of
        self._definitions = {function.signature.name: function for function in graph.library.function}
        self._programs: Dict[str, Program] = {}

    def main(self, arguments: List[str], results: Sequence[str]) -> Program:
        nodes = [self._node(proto) for proto in self._graph.node]
        for node, proto in zip(nodes, self._graph.node):
            node.inputs = [port_of(reference) for reference in proto.input]
        return Program(nodes, arguments, [port_of(name) for name in results], self)

    def __getitem__(self, name: str) -> Program:
        if name not in self._programs:
            if name not in self._definitions:
                raise Unmodelled(f"the operation {name}")
            self._programs[name] = self._function(self._definitions[name])
        return self._programs[name]

    def argument_types(self, name: str) -> List[int]:
        return [argument.type for argument in self._definitions[name].signature.input_arg]

    def _node(self, proto: Any) -> Node:
        operation, definition = proto.op, compat.definition_of(proto.op)
        if definition is None:  # a function that is called by its name
            outputs = self._definitions[operation].signature.output_arg if operation in self._definitions else ()
            operation, given = "PartitionedCall", {"f": operation, "Tout": [output.type for output in outputs]}
        else:
            given = {a.name: _from_proto(proto.attr[a.name], a.type) for a in definition.attr if a.name in proto.attr}
        attributes = with_defaults(operation, given)
        node = Node(proto.name, operation, attributes, self._source_of(proto.name), self._device_of(proto.device))
        node.shape_rules = rules_in(proto)
        return node

    def _function(self, function: Any) -> Program:
        arguments = [argument.name for argument in function.signature.input_arg]
        nodes = [self._node(proto) for proto in function.node_def]
        starts = {}
        for node, proto in zip(nodes, function.node_def):
            start = 0
            if proto.op in self._definitions:
                outputs = self._definitions[proto.op].signature.output_arg
                starts.update({(node.name, output.name): index for index, output in enumerate(outputs)})
            for name, kinds in node.output_groups():
                starts[node.name, name], start = start, start + len(kinds)

        def port(reference: str) -> Port:
            """In a function it reads node:output:index."""
            parts = reference.split(":")
            if len(parts) < 3:
                return port_of(reference)
            return parts[0], starts[parts[0], parts[1]] + int(parts[2])

        for node, proto in zip(nodes, function.node_def):
            node.inputs = [port(reference) for reference in proto.input]
        inputs = [Node(name, "_Arg", {}, Source(None, "", FORWARD), None) for name in arguments]
        results = [port(function.ret[output.name]) for output in function.signature.output_arg]
        return Program(inputs + nodes, arguments, results, self)
