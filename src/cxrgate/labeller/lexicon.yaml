# The built-in labeller's words. docs/reports.md says how to add your own.
# Model-written, from Open-i's development reports and general usage. No clinician has reviewed it.
#
# Capitals, hyphens, regular plurals and the British "ae" and "oe" don't matter. {a|b} is a choice.

findings:
  aortic_calcification:
    pairs:
      - signs:
          - "calcif{ied|ic|ication}"
          - "calc{|s|ium}"
          - "athero{sclerosis|sclerotic|ma|matous|matosis}"
          - "arterioscler{osis|otic}"
        sites: [aorta, "aortic {|arch|knob|knuckle|wall}", arch]
  atelectasis:
    terms: ["atelecta{sis|ses|tic}", atx, "collapse{|d}"]
    not_of: ["vertebra{|e|l|l body}", "{end plate|endplate}", "{disc|disk}", spine, humeral head]
  cardiomegaly:
    terms: [cardiomegaly, "{big|large} heart"]
    pairs:
      - signs: ["enlarge{d|ment}", enlarging, borderline]
        sites: &heart
          - "heart {|size|shadow|silhouette|contour}"
          - "cardi{ac|o mediastinal|omediastinal|opericardial} {silhouette|shadow|size|contour|outline}"
          - cardiac
      - signs: ["{|too} {large|big}", increased, "increase in", prominent, prominence]
        sites: ["heart {|size}", "cardiac {silhouette|shadow|size}"]
      - signs: [increased, raised, elevated]
        sites: &ratio ["{cardiothoracic|cardio thoracic} ratio", ctr]
      - {signs: [normal, unremarkable, wnl, nonenlarged], sites: *heart, means: absent}
      - {signs: [normal, unremarkable, wnl], sites: *ratio, means: absent}
      - signs: [unchanged, stable, obscured, "{cannot|can not|not|to} {|be} {assess|assessed|evaluate|evaluated}"]
        sites: *heart
        means: indirect
    clues: *ratio
    lookalikes: [borderline normal]
  chest_drain:
    terms:
      - "{chest|pleural|intercostal|thoracostomy|thoracotomy|thoracic} {|drainage|pigtail} {drain|tube}"
      - "{pleural|intercostal|thoracostomy|chest} {|drainage|pigtail} catheter"
      - "{pleurx|seldinger} {catheter|drain}"
    # Elsewhere, a pigtail may lie in the abdomen and an ICD be a defibrillator.
    hints: ["pigtail {|catheter|drain}"]
    lookalikes: ["{chest|pleural} {drain|tube} {site|tract|track}"]
  consolidation:
    terms: ["consolidat{ion|ed|ive|ing}", consol]
  edema:
    terms: ["edema{|tous}"]
    lookalikes: ["{soft tissue|subcutaneous|chest wall|leg|ankle|peripheral|extremity|laryngeal} edema"]
  effusion:
    terms:
      - effusion
      - "pleural {fluid|collection|fluid collection}"
      - "pleural {and|or|/} pericardial effusion"
      - "{hemo|hydro|chylo|pyo}{thorax|thoraces}"
      - "{hemo|hydro|pyo}{| | - }pneumothorax"
      - empyema
    pairs:
      - signs: [fluid]
        sites: ["pleura{|l space|l cavity}"]
      - signs: ["blunt{|ed|ing}"]
        sites: ["{costophrenic|cp} {|angle|sulcus|sulci|recess}"]
        means: indirect
    lookalikes: ["{pericardial|joint|knee|shoulder|elbow|suprapatellar|glenohumeral} effusion"]
  emphysema:
    terms: ["emphysema{|tous}"]
    hints: [copd, "chronic obstructive {|lung|pulmonary|airways} disease"]
    lookalikes: ["{subcutaneous|surgical|soft tissue|mediastinal|chest wall|interstitial} emphysema"]
    not_of: [chest wall, neck, soft tissue]
  fibrosis:
    terms: ["fibro{sis|tic}", honeycombing]
    lookalikes: [cystic fibrosis]
  fracture:
    terms: ["fractur{e|ed}", fx, "broken {rib|clavicle}", "flail {chest|segment}"]
    not_of:
      - "{|sternal|sternotomy|cerclage|pacing|pacemaker} {wire|lead}"
      - "{screw|rod|catheter|stent|hardware|suture|fixation|pacemaker}"
      - "{hip|femur|femoral|pelvis|ankle|wrist}"
  hernia:
    terms: ["hernia{|e}", intrathoracic stomach]
    lookalikes: ["{inguinal|umbilical|ventral|incisional} hernia", hernia repair]
  infiltration:
    terms: ["infiltrat{e|ion|ive}"]
  mass:
    terms: [mass, "tumo{r|ur}"]
    hints: ["mass like", masslike]
    lookalikes: [mass effect, "{body|bone|muscle|breast} mass"]
  nodule:
    terms: ["{|micro}nodule", fibronodular, coin lesion, spn]
    hints: ["nodular {opacity|density|shadow|shadowing|lesion|focus|foci}", nodularity, reticulonodular]
    lookalikes: ["{thyroid|skin|breast|subcutaneous} nodule"]
  pleural_thickening:
    terms: ["pleural {plaque|cap|capping}", "apical {cap|capping}", fibrothorax]
    pairs:
      - signs: ["thicken{ing|ed}"]
        sites: [pleura, "pleural {|parenchymal}", pleuroparenchymal]
  pneumonia:
    terms: ["{|broncho}pneumonia", pneumonic, pna]
    hints: [infection, "infectious {process|etiology}", "infective {change|process}", pneumonitis]
    lookalikes: ["{granulomatous|old|prior|previous|healed} infection"]
  pneumothorax:
    terms: ["{|hemo|hydro|pyo}pneumo{| | - }thora{x|ces|xes}", ptx, "pleural air {|collection}"]
  tuberculosis:
    terms: ["tubercul{osis|ous|oma}", tb, ptb]
    lookalikes: ["{tb|tuberculosis} {screen|screening|test|skin test|contact|exposure|clinic}"]

# The longest phrase wins, so "not changed" is no denial. A "present" cue ends another's scope.
cues:
  present:
    before:
      - "there {is|are|remains|has been|' s}"
      - "{with|w /|after|following|since|despite|post|status post|s / p|causing}"
      - "not {|significantly|appreciably|substantially} {changed|improved|increased|decreased}"
      - not only
      - "{partial|incomplete|near|near complete|almost complete|nearly complete} {|interval} {resolution|clearing|removal} {|of}"
      - "{some|slight|further|no} {|interval} {resolution|clearing} {|of}"
      - "{to|until|ensure|document|confirm|verify|for} {|complete} {resolution|clearing|clearance} {|of}"
    after:
      - "{not|not yet|partially|partly|incompletely|nearly|almost|largely|mostly} {|been|fully|completely|entirely} {resolved|cleared|removed|withdrawn}"
      - "{|is|are} not {seen|present|visible|evident|identified} {previously|before|earlier}"
      - "{|is|are} not {seen|present|visible|evident|identified} {on|in} {|the} {prior|previous|last|earlier|old|comparison|lateral}"
      - "{|has been|was} {pulled back|withdrawn by|withdrawn slightly}"
      - "{persists|unchanged|in place|in situ}"
      - "{is|are} {present|seen|noted|stable}"
    answers: ["yes", "y", present, positive, "+", x, "1"]
  absent:
    before:
      - "{no|not|without|w / o|nor|neither|nil|never}"
      - "{negative|neg|-ve} {|.} for"
      - "{free|clear|devoid|absence|lack} {of|from}"
      - "{absent|negative|negatives|nothing|none}"
      - "{don|doesn|didn|isn|aren} ' t"
      - "{cannot|can ' t|can not|unable to|fail to|fails to|failed to} {see|identify|find|detect|demonstrate|show|reveal|appreciate}"
      - "{rather than|mimic|mimicking|simulate|simulating}"
    after:
      - "{|is|are|was|were} not {|definitely|clearly|convincingly|currently} {seen|present|identified|evident|visible|visualized|visualised|demonstrated|appreciated|detected|apparent|shown|observed|noted|confirmed}"
      - "{cannot|can not|can ' t|may not} be {seen|identified|demonstrated|visible|detected}"
      - "{may|can} be {|radiographically} {occult|missed}"
      - "{is|are|has been|have been} {excluded|ruled out}"
      - "{|is|are} {absent|negative}"
      - "not {recurred|reaccumulated}"
      - ruled out
      - "{|is|are} nowhere"
    answers: ["no", "n", none, nil, neg, negative, "-ve", absent, normal, free, "0", "-"]
  uncertain:
    before:
      - "{may|might|could|maybe|perhaps}"
      - "{possible|possibly|poss|possibility|probable|probably|likely|favor|favour|questionable|questionably|equivocal|presumed|presumably|suspected|suspect|query|question|consider|borderline for|?}"
      - "{concern|concerning|suspicion|suspicious|worrisome} {|is} {for|of}"
      - "suggest{|s|ing|ive|ion}"
      - "{doubt|doubtful|probability|likelihood}"
      - "differential {|diagnosis|consideration}"
      - "{cannot|can not|can ' t|could not|unable to|difficult to|hard to|to|not|does not|not possible to} {|entirely|completely|definitely|fully|totally} {exclude|rule out}"
      - "{rule out|r / o|exclude}"
      - "not {sure|certain|clear} {|if|whether}"
      - "{uncertain|unclear} {if|whether}"
      - "correlate {|clinically} for"
    after:
      - "{cannot|can not|can ' t|could not|not} {|be} {|entirely|completely|definitely|fully|totally} {|be} {excluded|ruled out}"
      - "{difficult|hard} to {|entirely|completely} {exclude|rule out}"
      - "{should|must|needs to|need to|to} be {considered|excluded|ruled out}"
      - "{possible|suspected|questioned|questionable|equivocal|probable|likely|unlikely|less likely|favored|favoured|a possibility|a consideration|suggested}"
      - "would be a {consideration|possibility}"
      - "{may|might|could} {|also} {be present|have this appearance|have a similar appearance}"
      - in the differential
      - not well seen
      - "?"
    answers: [maybe, unsure, uncertain, unknown, indeterminate, "n / a", "not {assessed|assessable|evaluated}", "+ / -"]
  resolved:
    before:
      - "{resolution|clearing|clearance|removal|withdrawal|evacuation|resection} of"
      - "{resolved|removed|resected}"
      - "{|is|are} no longer"
      - "{history|hx} of"
      - h / o
    after:
      - "{|has|have|is|are|now} {|now|since|been|completely|fully|essentially} {resolved|cleared|removed|withdrawn|pulled|gone|disappeared|resected|discontinued}"
      - "{removal|resolution}"
      - "{|is|are} no longer {|seen|present|visible|evident|identified|visualized|demonstrated|apparent}"

alternatives: [versus, "vs {|.}", or, "and / or"]
asides:
  - "if {|there is|there are}"
  - "{evaluate|assess|evaluation|assessment|sensitive|sensitivity|insensitive|screening} for"
  - "for {evaluation|assessment|detection} of"
  - "risk {for|of}"
  - "{could|may|can|might} obscure"
  - "to {identify|detect|look for|locate}"
breaks: [";", but, however, although, though, whereas, except, "{apart|aside} from", other than, otherwise, while]
particulars:
  - "{the|a|an|some|its|both|still|again|now|just|only}"
  - "{left|right|bilateral|bibasilar|bibasal|basal|basilar|apical|l|r}"
  - "{tiny|trace|minimal|small|mild|mildly|moderate|moderately|large|marked|severe|extensive|multiple}"
  - "{stable|unchanged|persistent|new|old|healed|chronic|increasing|increased|worsening|improving|decreased|residual}"
  - "{is|are|remains|appears}"
  - "{persists|in place|in situ|present}"
  # Here only so that a shorter cue within them is not taken for one.
  - "{consistent|compatible|in keeping|associated} with"
  - "{since|from|in|of} may"
sites:
  - "{heart|aorta|aortic|pleura|pleural|pericardium|pericardial|clavicle|sternum|vertebra|scapula}"
  - "{lung|lobe|hilum|hila|hilar|mediastinum|mediastinal|trachea|diaphragm|hemidiaphragm|fissure|thyroid}"
  - "{node|lymph|granuloma|granulomata|granulomatous|nodule|mass|opacity|density|marking|effusion|volume}"
  - "{vasculature|vascularity|pulmonary vascular}"
  - "{pulmonary|coronary|carotid|splenic} {artery|vein|vessel|vasculature|vascularity}"
  - "{|aortic|mitral} {valve|annulus|annular}"
  - "{cartilage|costochondral|rib|spine|bone|shoulder|abdomen|liver|spleen|breast|interstitial|bronchial|peribronchial}"
  - "heart {failure|border|valve}"
  - "cardiac {pacemaker|device|generator|surgery|failure}"
  - "{line|tube|catheter|picc|ett|ngt}"
summaries:
  - "{normal|unremarkable|clear|negative|nad|wnl|cardiopulmonary|abnormality}"
  - "{acute|active} {disease|process|finding|pathology|change}"
  - "{acute|active} {cardiac|cardiothoracic|pulmonary|lung|intrathoracic|chest|radiographic}"
  - "{nil|nothing} acute"
# The grammar's open word classes. `Lexicon` in lexicon.py says what each does.
changes:
  - "{change|difference|alteration|variation|evolution|growth|progress|progression|regression|enlargement|expansion|extension}"
  - "{increase|decrease|reduction|improvement|deterioration|worsening|shrinkage|movement|migration|displacement}"
  - "{larger|smaller|bigger|better|worse|different|changed|grown|improved}"
evidence:
  - "{evidence|sign|feature|finding|suggestion|indication|appearance|abnormality|trace|remnant|residue}"
  - "{recurrence|reaccumulation|return|persistence|demonstration|visualization|visualisation}"
  - "{seen|identified|present|evident|visible|apparent|detected|definite|significant}"
restrictions: ["{new|newly|additional|further|other|second|enlarging|growing|increasing|worsening|progressive}"]
earlier:
  - "{prior|previous|previously|earlier|last|yesterday|ago|preceding|formerly|outside|old film|old study|childhood}"
  - "{january|february|march|april|june|july|august|september|october|november|december}"
relatives:
  - "{|grand}{father|mother|parent|son|daughter}"
  - "{brother|sister|sibling|uncle|aunt|cousin|wife|husband|spouse|partner|family|family member|household contact}"
no_account:
  - "{unchanged|unaltered|stable|static|same|similar|as before}"
  - "{non diagnostic|nondiagnostic|not diagnostic|inadequate|uninterpretable|unreadable|unsatisfactory}"
  - "{cannot|can not|could not|not|unable to} {|be} {assess|assessed|assessable|evaluate|evaluated|evaluable|interpret|interpreted|reported}"
  - "{canceled|cancelled|aborted|not performed|not done|no image|no film}"
  - "{|please} {see|refer to} {|the} {ct|separate|report|dictation}"
wholes:
  - "{chest|thorax|lung|pleura|cardiopulmonary|pulmonary disease|pleural disease}"
  - "{film|study|exam|examination|radiograph|x ray|image|finding}"
  - "{otherwise|elsewhere|overall|remainder|rest|everything}"
