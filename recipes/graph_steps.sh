# The graphs for the tree of the model $tree, in the folder $graphs: $graph for the test set, and $dev_graph for the
# held-out speakers.
graph=$graphs/graph dev_graph=$graphs/graph
mlseg graph "$tree" "$graph" "${test_words[@]}"
if [ "${dev_words[*]}" != "${test_words[*]}" ]; then
  dev_graph=$graphs/graph_dev
  mlseg graph "$tree" "$dev_graph" "${dev_words[@]}"
fi
