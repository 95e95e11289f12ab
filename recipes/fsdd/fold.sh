# One fold, in $dir: train on everyone but $speaker, and test on that speaker.
mlseg subset "$work/data/all" "$dir/data/test" --speakers "$speaker" --rest "$dir/data/train"
source "$recipes/first_steps.sh"
source "$recipes/steps.sh"
