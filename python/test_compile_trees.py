"""Run by test/ship/python-compile.test.ts, in an empty folder."""

import unittest

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pretick
import xgboost
from sklearn import (
    calibration,
    compose,
    decomposition,
    ensemble,
    impute,
    linear_model,
    neural_network,
    pipeline,
    preprocessing,
    svm,
)

RANDOM = np.random.default_rng(0)
NAMES = ("mid price", "spread", "lead")
# Prices that float32 cannot tell apart.
FRAME = pd.DataFrame(RANDOM.normal(size=(400, 3)) * [0.01, 1, 1] + [100_000, 0, 0], columns=NAMES)
TARGET = 100 * (FRAME["mid price"] - 100_000) + FRAME["spread"] * FRAME["lead"]
SIDES = np.where(TARGET > 0, "buy", "sell")
EXAMPLE = FRAME[:50]
LIGHT = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 8, "depth": 3, "verbose": False, "thread_count": 1, "allow_writing_files": False}


class Test(unittest.TestCase):
    def answers_as(self, wanted, original, example=EXAMPLE, rows=FRAME, **options):
        """On all rows, most of which the example lacks."""
        model = pretick.compile(original, example, **options)
        session = model.create_session()
        got = [session.run({"x": row})["y"].ravel().copy() for row in np.asarray(rows, float)]
        np.testing.assert_allclose(got, np.reshape(wanted, (len(rows), -1)), rtol=1e-5, atol=1e-6)
        return model

    def test_lightgbm_finds_its_columns_by_name(self):
        trained = lightgbm.LGBMClassifier(**LIGHT).fit(FRAME, SIDES)
        shuffled = EXAMPLE[list(NAMES[::-1])].assign(note="x")
        model = self.answers_as(trained.predict_proba(FRAME)[:, 1], trained, shuffled)
        self.assertEqual(model.feature_names, NAMES)
        self.assertEqual(model.classes, ("buy", "sell"))
        with self.assertRaisesRegex(pretick.PretickError, "no column for the model's features 'lead'"):
            pretick.compile(trained, EXAMPLE.drop(columns="lead"))

    def test_a_booster_needs_no_example_and_neither_does_its_file(self):
        booster = lightgbm.LGBMRegressor(**LIGHT).fit(FRAME.to_numpy(), TARGET).booster_
        self.assertIsNone(self.answers_as(booster.predict(FRAME), booster, None).feature_names)
        booster.save_model("booster.txt")
        self.answers_as(booster.predict(FRAME, num_iteration=3), "booster.txt", None, iterations=3)

    def test_categories_are_given_by_value(self):
        frame = FRAME.assign(day=pd.Categorical(RANDOM.choice([5, 1, 30], len(FRAME))))
        target = TARGET + frame["day"].astype(float)
        for trained in (lightgbm.LGBMRegressor(**LIGHT), xgboost.XGBRegressor(n_estimators=8, enable_categorical=True)):
            with self.subTest(type(trained).__name__):
                self.answers_as(trained.fit(frame, target).predict(frame), trained, frame[:50], frame)

    def test_xgboost(self):
        trained = xgboost.XGBClassifier(n_estimators=4).fit(FRAME, np.digitize(TARGET, [-1, 1]))
        self.answers_as(trained.predict_proba(FRAME), trained)
        model = self.answers_as(trained.predict_proba(FRAME), trained.get_booster(), EXAMPLE.to_numpy())
        self.assertEqual(model.feature_names, NAMES)

    def test_catboost(self):
        regressor = catboost.CatBoostRegressor(**CAT).fit(FRAME, TARGET)
        self.assertEqual(self.answers_as(regressor.predict(FRAME), regressor).feature_names, NAMES)
        classifier = catboost.CatBoostClassifier(**CAT).fit(FRAME, SIDES)
        self.answers_as(classifier.predict_proba(FRAME)[:, 1], classifier)
        plain = catboost.CatBoost({**CAT, "loss_function": "Poisson"}).fit(FRAME, TARGET.abs())
        self.answers_as(plain.predict(FRAME, ntree_end=5), plain, iterations=5)

    def test_catboost_takes_numbers_by_value_and_words_by_code(self):
        random = np.random.default_rng(1)
        frame = FRAME.assign(day=random.choice([5, 1, 30], len(FRAME)), side=pd.Categorical(SIDES))
        trained = catboost.CatBoostRegressor(**CAT, cat_features=["day", "side"]).fit(frame, TARGET + frame["day"] / 9)
        rows = frame.assign(side=frame["side"].cat.codes)
        self.answers_as(trained.predict(frame), trained, frame[:50], rows)
        self.answers_as(trained.predict(frame), trained, rows[:50], rows, categories={"side": ["buy", "sell"]})
        trained.save_model("trained.cbm")
        self.answers_as(trained.predict(frame), "trained.cbm", rows[:1], rows, categories={"side": ["buy", "sell"]})

    def test_scikit_learn(self):
        scaled = compose.make_column_transformer((preprocessing.StandardScaler(), ["mid price"]), remainder="passthrough")
        for steps in [
            [scaled, linear_model.LogisticRegression()],
            [impute.SimpleImputer(), preprocessing.StandardScaler(), ensemble.RandomForestClassifier(4, random_state=0)],
            [ensemble.GradientBoostingClassifier(n_estimators=4, random_state=0)],
            [ensemble.HistGradientBoostingClassifier(max_iter=4)],
            [preprocessing.MinMaxScaler(clip=True), decomposition.PCA(2, whiten=True), neural_network.MLPClassifier(4)],
            [preprocessing.RobustScaler(), lightgbm.LGBMClassifier(**LIGHT)],
        ]:
            with self.subTest(type(steps[-1]).__name__):
                trained = pipeline.make_pipeline(*steps).fit(FRAME, SIDES)
                self.assertEqual(self.answers_as(trained.predict_proba(FRAME)[:, 1], trained).feature_names, NAMES)
        ridge = linear_model.Ridge().fit(FRAME, TARGET)
        self.answers_as(ridge.predict(FRAME), ridge)
        forest = ensemble.ExtraTreesClassifier(3, random_state=0).fit(FRAME, np.digitize(TARGET, [-1, 1]))
        self.answers_as(forest.predict_proba(FRAME), forest)

    def test_encoders(self):
        day = RANDOM.choice([5, 1, 30, 2.5, np.nan], len(FRAME), p=[0.5, 0.3, 0.03, 0.02, 0.15])
        frame = FRAME.assign(day=day, venue=pd.Categorical(RANDOM.choice(["XNYS", "ARCX", "BATS"], len(FRAME))))
        rows = frame.assign(venue=frame["venue"].cat.codes)
        encoders = compose.make_column_transformer(
            (preprocessing.OneHotEncoder(), ["venue"]),
            (preprocessing.OneHotEncoder(drop="first", min_frequency=30, handle_unknown="infrequent_if_exist"), ["day"]),
            (preprocessing.OrdinalEncoder(min_frequency=30, encoded_missing_value=-2), ["venue", "day"]),
            (preprocessing.TargetEncoder(), ["day", "venue"]),
        )
        sides = RANDOM.choice(["sell", "hold", "buy"], len(frame))
        trained = pipeline.make_pipeline(encoders, linear_model.LogisticRegression()).fit(frame, sides)
        model = self.answers_as(trained.predict_proba(frame), trained, frame[:50], rows)
        self.assertEqual(model.classes, ("buy", "hold", "sell"))
        for name in ("day", "venue"):
            with self.assertRaisesRegex(pretick.PretickError, f'unknown category in feature "{name}"'):
                model.create_session().run({"x": np.asarray(rows.assign(**{name: 7}), float)[0]})

    def test_words_that_are_imputed_before_they_are_encoded(self):
        trained_on = FRAME.assign(venue=RANDOM.choice(np.array(["XNYS", "ARCX", "BATS", np.nan], object), len(FRAME)))
        # The codes are in another order than the encoder's, and one of them is new to it.
        frame = trained_on.astype({"venue": pd.CategoricalDtype(["XNYS", "IEXG", "BATS", "ARCX"])})
        rows = frame.assign(venue=frame["venue"].cat.codes.replace(-1, np.nan))
        filled = [
            pipeline.make_pipeline(impute.SimpleImputer(strategy=strategy), preprocessing.OneHotEncoder())
            for strategy in ("most_frequent", "constant")
        ]
        encoders = compose.make_column_transformer(*[(each, ["venue"]) for each in filled], ("passthrough", ["lead"]))
        trained = pipeline.make_pipeline(encoders, linear_model.Ridge()).fit(trained_on, TARGET)
        model = self.answers_as(trained.predict(trained_on), trained, frame[:50], rows)
        with self.assertRaisesRegex(pretick.PretickError, "unknown category"):
            model.create_session().run({"x": [0, 0, 0, 1]})
        with self.assertRaisesRegex(pretick.PretickError, "'venue' holds .* category column"):
            pretick.compile(trained, trained_on[:50])

    def test_support_vectors_and_outliers(self):
        grades, rows = np.digitize(TARGET, [-1, 0, 1]), FRAME[["spread", "lead"]]
        models = [
            (svm.SVC(kernel="poly", coef0=1).fit(rows, grades), "decision_function"),
            (svm.NuSVR(kernel="sigmoid", gamma=0.1).fit(rows, TARGET), "predict"),
            (svm.OneClassSVM().fit(rows), "decision_function"),
            (ensemble.IsolationForest(n_estimators=5, max_features=1).fit(rows), "decision_function"),
            (calibration.CalibratedClassifierCV(svm.SVC(kernel="linear"), cv=2).fit(rows, grades), "predict_proba"),
            (svm.SVC(probability=True, random_state=0).fit(rows, grades), "predict_proba"),
        ]
        for trained, method in models:
            with self.subTest(repr(trained)):
                self.answers_as(getattr(trained, method)(rows), trained, rows[:20], rows)

    def test_a_mismatch_is_refused_with_its_row(self):
        class Clipped(lightgbm.LGBMRegressor):
            def predict(self, rows):
                return np.minimum(super().predict(rows), 0.5)

        trained = Clipped(**LIGHT).fit(FRAME, TARGET)
        row = np.argmax(trained.predict(EXAMPLE) == 0.5)
        with self.assertRaisesRegex(pretick.MismatchError, f"on row {row} of the example, .* should be 0.5, off by"):
            pretick.compile(trained, EXAMPLE)

    def test_bad_calls_are_refused(self):
        trained = lightgbm.LGBMRegressor(**LIGHT).fit(FRAME, TARGET)
        for message, model, example, options in [
            ("is not trained", lightgbm.LGBMRegressor(), EXAMPLE, {}),
            ("is not trained", catboost.CatBoostRegressor(), EXAMPLE, {}),
            (r"rows of 3 features, and the example has shape \(1, 4\)", trained, np.zeros(4), {}),
            ("takes no window", trained, EXAMPLE, {"window": "x"}),
            ("takes 0 for a missing value", xgboost.XGBRegressor(n_estimators=1, missing=0).fit(FRAME, TARGET), None, {}),
            ("cannot read the model: .*absent.onnx", "absent.onnx", None, {}),
        ]:
            with self.subTest(message), self.assertRaisesRegex(pretick.PretickError, message):
                pretick.compile(model, example, **options)
