"""Every sentence that a verdict can hold. Gates and pages deal in codes, and never read words.

So a text here may be reworded freely. Besides Python's formats, a field may ask for a list's
separator, as in `{names:; }`, or for a count with its noun, as in `{films:#film}`.
"""

from enum import Enum, unique
from string import Formatter
from typing import Any

from pydantic import BaseModel, JsonValue
from pydantic_core import to_jsonable_python


class Message(BaseModel, frozen=True):
    """A code and its values, with the words that they had when the message was made."""

    code: str
    values: dict[str, JsonValue] = {}
    text: str

    def __str__(self) -> str:
        return self.text

    def is_a(self, *kinds: "Say") -> bool:
        return any(self.code == kind.code for kind in kinds)


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None:
            return ""
        if isinstance(value, list):
            return (format_spec or ", ").join(map(str, value))
        if format_spec.startswith("#"):
            return f"{value:,} {format_spec[1:]}{'' if value == 1 else 's'}"
        return format(str(value) if isinstance(value, Message) else value, format_spec)


@unique
class Say(Enum):
    """Call a member with its values to get a `Message`.

    >>> Say.MISSES(figure=Say.AUC(), estimate=0.6123, side=Say.BELOW(), limit=0.75).text
    'AUC 0.612 is below 0.75'
    """

    # The figures that gates are set on.
    AUC = "AUC"
    SENSITIVITY = "sensitivity"
    SPECIFICITY = "specificity"
    SENSITIVITY_AT_1FP = "lesion sensitivity"
    BRIER = "Brier score"
    CALIBRATION_SLOPE = "calibration slope"
    CALIBRATION_INTERCEPT = "calibration intercept"
    AUC_DROP = "AUC drop"
    AUC_GAIN = "AUC minus that of {rival}"
    AUC_IN_GROUP = "AUC ({variable}: {group})"
    AUC_IN_SMALL_GROUP = "AUC ({variable}: a very small group)"
    AUC_WITHIN = "AUC among films of one {column}"
    READER_LEAD = "lead in sensitivity over {readers} radiologists"
    POOLED_AUC = "random-effects AUC"
    AUC_ALONE = "AUC alone"
    LEAD = "lead over a fixed box (which finds {hits:.0%})"
    CLOSER_LEAD = "lead over a fixed box (which finds {hits:.0%} at an overlap of {iou:g})"
    WITH_FEWER_MARKS = "lesion sensitivity (at half of a fixed box's false marks)"
    POINTING_GAME = "share of films on which it points within the lesion"
    POINTING_LEAD = "lead over a fixed point (which is within {hits:.0%})"
    TRANSPLANT_SHARE = "share of the class gap that a transplant carries"
    TRANSPLANT_SHIFT = "shift by a transplant, in standard deviations"
    CONFOUNDER_SHARE = "share of the class gap that {column} explains"
    CONFOUNDER_LOSS = "AUC lost where {column} points the wrong way"
    CONSTANT_COLUMN = "{column} does not vary"
    ON_FEWER_REPEATS = "{figure}, on fewer repeat films"
    THE_CHAMPION = "the champion"
    PAST_CHAMPION = "past champion {id}"

    # The rule that all gates share.
    ABOVE = "above"
    BELOW = "below"
    COUNTS = "{positives:,} positive and {negatives:,} negative {unit}"
    POSITIVES = "{count:,} positives"
    NEGATIVES = "{count:,} negatives"
    TOO_FEW = "{counts}, where the policy asks for {asked: and }"
    CLEARS = "{figure} {estimate:.3f}, bound {bound:.3f}, is {side} {limit:g}"
    MISSES = "{figure} {estimate:.3f} is {side} {limit:g}"
    BOUND_MISSES = "{figure} {estimate:.3f}, but its bound {bound:.3f} is not {side} {limit:g}"
    ON_TOO_FEW = "{figure} {estimate:.3f}, on only {too_few}"
    NOT_ESTIMABLE = "the {figure} cannot be estimated: {cause}"
    WITHOUT_REPEATS = "with no patient given more than twice the usual number of films, {check}"
    MORE_POSITIVES = "{count:,} more positives"
    MORE_NEGATIVES = "{count:,} more negatives"
    NEEDS_AT_LEAST = "it needs at least {more: and }"
    WOULD_SETTLE = "about {more:,} more positives, with negatives in step, would settle it"
    CANNOT_SETTLE = "no practical number of patients would settle it"
    NEEDS_MORE_AT_HOME = (
        "more external patients cannot settle it without a larger internal test set"
    )

    READ_MORE = "about {reads:,} more reads would settle it"
    READS_CANNOT_SETTLE = "no practical number of further reads would settle it"

    # How the labelled films were chosen.
    SHARES_ABOVE = (
        "{found:.1%} of the labelled films score above {cut:.3g}, against {expected:.1%} of all "
        "that were scored"
    )
    UNLIKE_THE_SCORED = (
        "{shares}, and no design says how they were chosen. Add a column weight, draw films with "
        "`cxrgate sample draw`, or give a reason under waivers.sampling"
    )
    WEIGHTS_MISFIT = (
        "even with their weights, {shares}. Correct the weights, give the scores of just the films "
        "that the sample was drawn from, or give a reason under waivers.sampling"
    )
    LIKE_THE_SCORED = (
        "the scores of the {labelled:,} labelled films were not shown to be unlike those of all "
        "{scored:,}"
    )
    DESIGNED = (
        "The {films:#film} of {cohort} are a sample that stands for {stands_for:,}, with weights "
        "from {least:,.1f} to {most:,.1f}. Figures take those weights, and counts are of effective "
        "patients."
    )
    UNSEEN_POSITIVES = (
        "The bounds at {cohort} allow for up to {share:.0%} of the positives being of a kind that "
        "the model misses and the sample did not meet. They may err if there are more."
    )
    AUDIT_UNWEIGHTED = "The transplants at {cohort} count each film once."
    ON_EARLIER_LABELS = (
        "{films:#label} changed after a refusal, nearly all on its worklist or where the model "
        "disputed them, and on the earlier labels {check}. Have films read afresh from `cxrgate "
        "sample draw`, or give a reason under waivers.mended_labels"
    )
    DOUBT_MENDED_LABELS = "It passes only on labels that were mended where it disputed them"

    # Evidence that is lacking.
    MODEL_LABELLED = "its truth is model-labelled, and the policy does not set accept_model_labels"
    NO_COHORT_LABELS = "no external cohort labels it"
    COHORT_DOES_NOT_LABEL = "the cohort does not label it"
    NO_NEGATIVES = "no external cohort has labels with negatives for it"
    NO_LESIONS = "no external cohort has boxes for it"
    NOT_SCORED = "the model does not score it"
    NO_PERFORMANCE_GATE = "no gate on performance could be applied to it"
    NO_INTERNAL_SET = "there is no internal test set for it"
    TOO_FEW_AT_HOME = "the internal test set has {too_few}"
    NO_MARKS = "the model gives no boxes"
    NO_POINTS = "the model gives neither heat maps nor boxes"
    NO_THRESHOLD = "no threshold was fixed for it, or declared"
    NOT_RECORDED = "the cohort records no {variable}"
    EMPTY_GROUP = "no film has the {variable} {group}"
    CHAMPION_LOST = (
        "the weights of {champion} are lost, or its scores on these films are. Supply them, or "
        "run `cxrgate registry retire` with a reason"
    )

    NO_STRATUM_HAS_BOTH = (
        "no {column} has both positive and negative films, so its AUC could come from the {column} "
        "alone. Add films that break that pattern, or give a reason under waivers.strata"
    )
    OWED_TO_COLUMN = (
        "its AUC of {whole:.3f} is partly that of the {column}. Among films of one {column} it is "
        "{within:.3f}, which is not above {limit:g}"
    )

    # Doubts. Each says what to supply, and the waiver that stands in for it.
    NO_PATIENT_IDS = (
        "no patient ids were given. Add a column patient_id or, if each film is its own patient, "
        "map patient_id to the film's heading. Or give a reason under waivers.patient_ids"
    )
    TRAINING_UNDECLARED = (
        "what it was trained on is not declared, so it may know these films. List its maker's "
        "sources under the model's trained_on, or give a reason under waivers.trained_on"
    )
    LABELS_NO_FINDING = (
        "it has no labels for {findings: or }. Map its headings, take the cohort out, or give a "
        "reason under waivers.unjudged_cohorts"
    )
    ONLY_POSITIVES = (
        "it has only positive films, and the model has no threshold to find them by. Declare one, "
        "or give a reason under waivers.unjudged_cohorts"
    )
    IF_UNSCORED_WRONG = (
        "if the {films:#listed film} with no score or no label were errors, {check}. Supply them, "
        "or list only the films that were meant to be scored and read. Set awaiting_labels if "
        "scored ones are still to be read, or give a reason under waivers.unscored_films"
    )
    NOT_AUDITED = (
        "it can be run, and no cohort could audit it: {cause}. Add films of at least ten positive "
        "and ten negative patients, or give a reason under waivers.audit"
    )
    NO_ROOM_TO_POINT = (
        "one fixed point is within {hits:.0%} of these lesions, so pointing cannot show that a "
        "model reads the film. Give a reason under waivers.fixed_point"
    )
    DOUBT_WAIVED = '{doubt}{where}, which the policy waives: "{reason}".'
    AT_COHORTS = " ({cohorts})"
    DOUBT_SAME_HOSPITAL = "External films come from a hospital that it learned from"
    DOUBT_TRAINED_ON = "Nobody has declared what it was trained on"
    DOUBT_MODEL_LABELS = "A program made labels that it was judged on"
    DOUBT_PATIENT_IDS = "No patient ids were given"
    DOUBT_UNSCORED_FILMS = (
        "It would not pass if the listed films with no score or label were errors"
    )
    DOUBT_UNJUDGED_COHORTS = "A cohort could not be judged"
    DOUBT_AUDIT = "It was not audited for shortcuts in the pixels"
    DOUBT_FIXED_POINT = "It is not shown to point better than one fixed point"
    DOUBT_CONFOUNDERS = "A named confounder could not be tested"

    # Gates that were not applied.
    WAIVED = "waived: {reason}"
    NO_LIMIT = "the policy sets no {keys: or }"
    NOTHING_TO_CHECK = "it had nothing to check"
    JUDGED_BY_POINTING = "its heat maps are judged by pointing instead, so no box is approved"
    ONE_CLASS_ONLY = "no cohort has both positive and negative films"
    NO_CHAMPION = "there was no champion to compare it with when it was judged"
    IS_CHAMPION = "it is the champion"
    WAS_CHAMPION = "it is a former champion"
    CHAMPIONS_KNOW_NONE = "no champion knows these findings"
    SCORES_CANNOT_SHOW = "score files cannot show it"
    TRAINING_UNKNOWN = "what the model was trained on is not declared"
    MAKES_NO_CALLS = "the model has no threshold, and so makes no calls"
    TRAINING_FILMS_GONE = "the films that it was trained on are no longer the study's"
    NOTHING_TO_SEARCH = "the films are not here to be searched, and no hospital is named"

    # Independence.
    FILMS = "{count:#film}"
    PATIENTS = "{count:#patient}"
    NOT_INDEPENDENT = "{faults:; }"
    PRETRAINED_ON = "the backbone was pretrained on {hospital}"
    SHARES_WITH_SPLIT = "it shares {shared: and } with the {split} split"
    FROM_DECLARED = (
        "it comes from {source}, on which the model was trained (declared, not verified)"
    )
    FROM_HOME = "it comes from the training hospital ({hospitals})"
    ORIGIN_UNEXCUSED = "{origin}, and gates.same_hospital_waiver gives no reason for that"
    DECLARED = (
        "it was trained on {sources} (declared, not verified), and those films were not "
        "searched{unnamed}"
    )
    NO_SOURCES = "no hospital's films"
    ONLY_NAME_COMPARED = ". Only the cohort's name was compared: set `hospital` on {cohort}"
    NAMES_COMPARED = "the hospitals' names were compared, but its films are not here to be searched"
    NOTHING_SHARED = "no film, patient or pretraining set was found in common{unnamed}"
    NO_FILM_SHARED = "no film or pretraining set was found in common{unnamed}"
    HOSPITAL_UNNAMED = (
        ". Whether it is another hospital was not checked: set `hospital` on {cohorts: and }"
    )
    UNGATED_DEPENDENT = "{cohort} is not independent, and was not gated: {faults:; }."
    HOSPITAL_UNCHECKED = "Whether {cohort} is another hospital was not checked."
    PATIENTS_UNSEARCHED = "Without patient ids, {cohort} could not be searched for shared patients."

    # Pooling.
    COUNTED_TWICE = (
        "it shares {shared: and } with {other}, which the pool would count twice. "
        "Take them out of one cohort"
    )
    TOO_SMALL_TO_POOL = "a pooled hospital needs {least} of each, and this has fewer"
    ALONE_ABOVE = "AUC {estimate:.3f} is above {limit:g}"
    ALONE_BELOW = "AUC {estimate:.3f} is, with its whole interval, below {limit:g}"
    ALONE_IN_DOUBT = "AUC {estimate:.3f} may be there by chance, but is not above {limit:g}"

    # Shortcuts.
    SHARE = "{estimate:.0%} ({low:.0%} to {high:.0%})"
    LEANS_ON_PIXELS = (
        "it leans on {shortcut}. {carried}. Train with "
        "recipe.repair.nuisances: true. If that is on already, only other data can help"
    )
    CARRIED_BY_ALL = "A transplant carries {whole} of the class gap"
    CARRIED_BY_PART = (
        "A transplant of the {part} carries {share} of the class gap, and one of all four parts "
        "{whole}"
    )
    PART_SURROUND = "surround"
    PART_OBJECTS = "bright objects"
    PART_DETAIL = "fine detail"
    PART_GREY_LEVELS = "grey levels"
    TRANSPLANT_HARMLESS = (
        "a transplant carries {estimate:.0%} of the class gap, and up to {most:.0%} is not ruled "
        "out{shift}"
    )
    SMALL_SHIFT = ". It moves a score by only {shift:.2f} standard deviations"
    LEANS_ON_COLUMN = (
        "it leans on {column}{group}, which explains {share} of the class gap. {advice}"
    )
    TELLING_GROUP = " ({group} on {ill:.0%} of positive films and {well:.0%} of negative ones)"
    BALANCE = (
        "Where {column} points the wrong way, the AUC is {estimate:.3f} ({low:.3f} to {high:.3f}). "
        "Train with recipe.repair.balance: [{column}]"
    )
    CANNOT_BALANCE = "Too few films break that pattern to learn from, so only other data can help"
    COLUMN_HARMLESS = (
        "{column} explains {estimate:.0%} of the class gap, and up to {most:.0%} is not ruled out"
    )
    COLUMN_CONSTANT = "{column} has only one value here, so leaning on it was not tested"
    COLUMN_ABSENT = (
        "no film has a value for {column}. Add that column, or take it out of confounders"
    )
    COLUMN_MISSPELLED = (
        'no film has a value for {column}. Write "{nearest}" if you meant that, or take it out of '
        "confounders"
    )
    COLUMN_HALF_FILLED = (
        "{column} has one value and empty cells, which are unknown. Fill in the other"
    )
    COLUMN_RARELY_KNOWN = "{column} is known for {too_few}"
    COLUMN_NOT_ESTIMABLE = "the share of {column} cannot be estimated: {cause}"
    COLUMN_INSEPARABLE = (
        "the share of {column} cannot be estimated: it goes with the label on every film, so the "
        "two cannot be parted"
    )
    SCORE_FILES_UNPROBED = "score files cannot be probed"
    KNOWN_BY_SCORES = "the model is known only by its scores"
    NO_FILMS_HERE = "no cohort's films are here"
    NO_TRANSPLANTS = "the audit has no transplants for it"
    UNPROBED_AT_HOME = "on the internal test set, {cause}"
    UNPROBED_AT = "on {cohort}, {cause}"
    NO_SHORTCUT_TEST = "{cause}, and the policy names no confounders"
    SEARCH_COVERED = (
        "The search for shortcuts covered a film's surround, bright objects, sharpness and grey "
        "levels. It rules out no other kind."
    )
    PIXELS_UNPROBED = "Shortcuts in the pixels were not looked for, for {findings}: {cause}."
    COLUMN_UNTESTED = "{column} has one value at {cohort}, so leaning on it was not tested there."
    COLUMN_UNANSWERED = "{cohort} could not show whether {findings} leans on {column}."

    # What the checks leave out.
    COHORT_AUC = (
        "the AUC for {finding} is {estimate:.3f}{interval}, on {positives:,} positive and "
        "{negatives:,} negative films"
    )
    INTERVAL = " ({low:.3f} to {high:.3f})"
    NO_COHORT_AUC = "{finding} has {cause}"
    THERE = " There, {aucs:; }."
    UNLABELLED_COHORT = "{cohort} was not gated for {findings}, for want of labels.{there}"
    UNNAMED_COHORT = "{cohort} was not gated where the policy names other cohorts.{there}"
    NO_AUC_THERE = "{cohort} has no negatives for {findings}, so it gives no AUC."
    FAILED_FILMS = (
        "At {cohort}, the model gave no score, or a code for failure, for {films:#labelled film}. "
        "They count as errors in every figure."
    )
    FILMS_AS_PATIENTS = (
        "No patient ids were given for {cohort}, so films were counted as patients. If anyone has "
        "several, the counts are too high and the bounds too narrow."
    )
    LEFT_OUT = "Of the films listed for {cohort}, these were left out: {counts:; }."
    LEFT_REJECTED = "{count:,} that ingest set aside"
    LEFT_COPY = "{count:,} that were copies of others in it"
    LEFT_THRESHOLDS = "{count:,} that fixed the thresholds"
    LEFT_NOT_IN_TRUTH = "{count:,} with no label and no score"
    LEFT_UNREAD = "{count:,} that were drawn and not read"
    LEFT_AWAITING = "{count:,} with a score and no label yet"
    LEFT_UNLISTED = "{count:,} that were scored and are not in its truth table"
    LEFT_UNLABELLED = "{count:,} with no {finding} label"
    EARLY_LABELS = (
        "Labels that come early may be those of the plainer or more urgent cases, so the figures "
        "may change when the rest arrive."
    )
    OVERLAPPING = (
        "{cohort} shares {shared: and } with {other}, so the two are not separate evidence."
    )
    LABELS_ALONE = "{cohort} has labels alone, so no film was decoded, screened or searched."
    PARTNERS_WORD = (
        "{cohort} is a partner's file, taken on its word. Its films were not audited, nor searched "
        "for copies of the study's."
    )
    SELECTED = (
        "{cohort} has only the films that a separate sheet lists. If the hard ones were left off "
        "it, the figures flatter the model."
    )
    UNBOXED = "{count:,} of {positives:,} for {finding}"
    UNBOXED_POSITIVES = (
        "Localisation was not tested on the positive films of {cohort} that have no box: "
        "{counts:; }."
    )
    SKILL_UNCHECKED = (
        "Skill at its own hospital was not checked for {findings}: no internal test set."
    )
    SKILL_UNCLEAR = (
        "Skill at its own hospital was not checked for {findings}: too few internal test films."
    )
    NO_SKILL_ON_VALIDATION = (
        "its mean AUC on {patients:,} validation patients is {auc}, so it was run on no test or "
        "external film, and spent no look"
    )
    TRAINING_UNVERIFIED = "What this model was trained on is declared, not verified."
    OTHER_TRAINING_FILMS = (
        "It was trained on an earlier development set, so today's test films were not searched for "
        "copies of its training films."
    )
    PREPROCESSING_UNCHECKED = (
        "Its preprocessing was not checked against scores from its own software."
    )
    FOR_CANDIDATES = ", for {candidates} candidates at once"
    LOOK_CORRECTED = (
        "This is look {number} at these films{candidates}, so each bound is one-sided at "
        "{percent:.3g}%, not 2.5%."
    )
    LOOK_UNCORRECTED = (
        "This is look {number} at these films{candidates}. The bounds do not allow for that, since "
        "the policy turns correct_for_looks off, so a pass by luck is likelier than 2.5%."
    )

    # Radiologists, and case mix.
    NO_READS = "no external cohort has radiologists' own calls. Give them as its readers"
    TOO_FEW_READERS = (
        "it needs two readers who each read five positive and five negative films. Add their calls"
    )
    TOO_FEW_BESIDES_THE_PANEL = (
        "the truth follows these readers' own calls, and fewer than two can be scored against the "
        "others. Add a reader, or if the truth owes nothing to them, a column in_panel of 0"
    )
    MORE_READERS = "more readers or more patients may settle it"
    SCORED_AGAINST_OTHERS = (
        "At {cohort}, the readers are taken to have made the truth for {findings}. So each of "
        "them, and the model beside them, is scored where the other readers were a majority."
    )
    CASE_MIX = (
        "Case mix may explain the fall in AUC for {finding} at {cohort}: {away:.0%} of the "
        "negatives there have another finding, against {home:.0%} at home. With the home mix, the "
        "fall would be {adjusted:.3f} and not {drop:.3f}. That changes no verdict."
    )

    # What the ledger knows.
    FINDINGS_DROPPED = (
        "The last champion ({champion}) was approved for {findings}, which today's policy does not "
        "gate, so this verdict does not cover that."
    )
    SAME_RECIPE = (
        'This model has the same recipe and training data as {model}, which was rolled back ("'
        '{reason}"), so it may have the same fault.'
    )
    SAME_SOURCE = (
        'This model has the same source and settings as {model}, which was rolled back ("{reason}"'
        "), so it may have the same fault."
    )
    CHAMPION_RETIRED = (
        'A lost champion ({champion}) was retired ("{reason}"), so no model is compared with it.'
    )
    SAME_RANKING = (
        'This model has nearly the same scores as {model}, which was rolled back ("{reason}"), so '
        "it may have the same fault."
    )
    FAILED_ON_DROPPED_COHORT = (
        "these weights failed on {cohort} on {day}, and those films are no longer gated. Put them "
        "back, or give a reason under waivers.track_record"
    )
    CORRECTION_SWITCHED_OFF = (
        "these weights were refused on {day}, and correct_for_looks has been switched off since. "
        "Switch it on, or give a reason under waivers.track_record"
    )
    JUDGED_MORE_OFTEN = (
        "They were judged there {count:#more time}, and refused on {refusals:,} of those. "
        "`cxrgate registry history` lists them."
    )
    JUDGED_BEFORE = (
        "These weights were judged on {films}{names} before,{trial} on {day} (ledger entry "
        '{entry}), and the verdict was "{outcome}". {policy}'
    )
    THESE_FILMS = "these films"
    SOME_OF_THESE_FILMS = "some of these films"
    COHORT_NAMED = "a cohort named {cohorts}"
    UNDER_NAMES = " (as {cohorts})"
    IN_A_TRIAL = " in a trial"
    POLICY_UNKNOWN = "The policy of that day is no longer on record."
    POLICY_UNCHANGED = "The policy has not changed since."
    POLICY_CHANGED = "The policy has changed since: {changes:; }."
    SETTING_CHANGED = "{key} was {then} and is now {now}"
    RELABELLED = (
        "The labels of {cohort} have changed for {findings} since a model was judged there on "
        "{day}. If only the labels that a model disputed were mended, the figures flatter it."
    )

    @property
    def code(self) -> str:
        return self.name.lower()

    def __call__(self, **values: object) -> Message:
        text = _Wording().format(self.value, **values)
        plain = to_jsonable_python(values, inf_nan_mode="null", fallback=lambda own: own.item())
        return Message(code=self.code, values=plain, text=text)
