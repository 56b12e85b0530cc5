// The fields of XGBoost's document.
import { check } from "../checks.ts";
import { isObject, text } from "./document.ts";
import { counted } from "./splits.ts";

/** Settings are numbers written as strings. */
export const setting = (document: unknown, path: string, least: number, most: number, fallback?: string): number =>
  counted(Number(text(document, path, fallback)), path, least, most);

/** An object's fields, or those of each object in a list. What a field with `null` holds is not looked into. */
interface Fields {
  readonly [name: string]: Fields | null;
}

const plain = (names: string): Fields => Object.fromEntries(names.split(/\s+/).map((name) => [name, null]));

const MODEL: Fields = {
  ...plain("tree_info iteration_indptr weight_drop weights boosted_rounds"),
  gbtree_model_param: plain("num_trees num_parallel_tree size_leaf_vector"),
  cats: { ...plain("feature_segments sorted_idx"), enc: plain("type offsets values") },
  trees: {
    ...plain(`id left_children right_children parents split_indices split_conditions split_type default_left
      base_weights leaf_weights loss_changes sum_hessian leaf_child_counts
      categories categories_nodes categories_segments categories_sizes`),
    tree_param: plain("num_nodes num_deleted num_feature size_leaf_vector"),
  },
};

const OBJECTIVE: Fields = {
  ...plain("name ti+ tj-"),
  reg_loss_param: plain("scale_pos_weight"),
  poisson_regression_param: plain("max_delta_step"),
  tweedie_regression_param: plain("tweedie_variance_power"),
  pseudo_huber_param: plain("huber_slope"),
  pseduo_huber_param: plain("huber_slope"),
  quantile_loss_param: plain("quantile_alpha"),
  expectile_loss_param: plain("expectile_alpha"),
  aft_loss_param: plain("aft_loss_distribution aft_loss_distribution_scale"),
  softmax_multiclass_param: plain("num_class"),
  lambda_rank_param: plain("num_pairsample fix_list_weight"),
  lambdarank_param: plain(`lambdarank_pair_method lambdarank_num_pair_per_sample lambdarank_unbiased
    lambdarank_bias_norm lambdarank_normalization lambdarank_score_normalization ndcg_exp_gain`),
};

/** All that XGBoost 1.0 to 3.4 write. Each is either read, or matters only in training. */
const DOCUMENT: Fields = {
  version: null,
  learner: {
    ...plain("attributes feature_names feature_types"),
    learner_model_param: plain("base_score boost_from_average num_class num_feature num_target"),
    objective: OBJECTIVE,
    gradient_booster: { ...plain("name weight_drop"), model: MODEL, gbtree: { name: null, model: MODEL } },
  },
};

/** XGBoost has added fields that change the answer and nothing else in the file, so none is passed over. */
export function refuseUnknownFields(value: unknown, fields = DOCUMENT, path = ""): void {
  for (const item of [value].flat().filter(isObject))
    for (const [name, child] of Object.entries(item)) {
      check(
        Object.hasOwn(fields, name),
        `it has the unknown field ${JSON.stringify(path + name.slice(0, 40))}, which could change its answers; upgrade Pretick, or train with XGBoost 3.4`,
      );
      if (fields[name]) refuseUnknownFields(child, fields[name], `${path}${name}.`);
    }
}
