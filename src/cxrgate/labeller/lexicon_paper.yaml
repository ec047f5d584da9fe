# Words for the labels of Zhu et al., which a trained labeller starts from. They add to lexicon.yaml.
# Model-written, from Open-i's development reports and general usage. No clinician has reviewed it.

findings:
  abnormal_non_clinically_important:
    terms:
      - "{degenerative|spondylosis|spondylotic|osteophyte|osteophytosis|osteophytic|djd}"
      - "granulomatous {disease|infection|change|process|sequela|sequelae}"
      - "{epicardial|pericardial} fat"
      - nipple shadow
    pairs:
      - signs: [calcified]
        sites: ["granuloma{|ta}"]
  airspace_opacification:
    terms: ["{airspace|air space|alveolar} {disease|opacity|opacification|shadowing|process}"]
    pairs:
      - signs: [patchy]
        sites: [opacity, opacification, shadowing]
    includes: [consolidation, infiltration, pneumonia]
  apical_fibrosis:
    pairs:
      - signs: ["scar{|ring}", "fibro{sis|tic|nodular}"]
        sites: ["{apex|apices|apical|biapical} {|pleural}", "upper {lobe|lung|zone}", "lung {apex|apices}"]
  bone_lesion:
    terms: ["{sclerotic|lytic|blastic|expansile|bone|bony|osseous|rib} {lesion|focus|foci|metastases}"]
    pairs:
      - signs: [lucency, lucent, sclerosis, sclerotic]
        sites: ["{rib|clavicle|humerus|humeral|vertebra|vertebral|spine}"]
  bronchial_changes:
    terms: ["bronchiecta{sis|tic}", "bronchi{tis|olitis}", "{peribronchial|bronchial|bronchial wall} thickening"]
    hints: [peribronchial cuffing, bronchitic]
  bulla:
    terms: ["bull{a|ae|ous}", bleb]
  cardiac_calcification:
    pairs:
      - signs: ["calcif{ied|ic|ication}"]
        sites: ["{|aortic|mitral} {valve|annulus|annular}", "coronary {|artery}", "pericardi{um|al}"]
  cavitating_lung_lesion:
    terms: ["cavit{y|ary|ation|ating}"]
    lookalikes: ["{pleural|chest|thoracic|abdominal} cavity"]
  clavicle_fracture:
    pairs:
      - signs: ["fractur{e|ed}"]
        sites: ["clavic{le|ular}"]
  dextrocardia:
    terms: [dextrocardia, situs inversus]
  dilated_bowel:
    pairs:
      - signs: ["dilat{ed|ation|ion}", "disten{ded|sion|tion}"]
        sites: [bowel, colon, loop]
  extrapleural_soft_tissue_abnormality:
    terms: [mastectomy, "{breast|chest wall|axillary} mass"]
  ground_glass_opacification:
    terms: [ground glass, groundglass]
  hemidiaphragm_elevated:
    pairs:
      - signs: ["elevat{ed|ion}", raised]
        sites: ["{|hemi}diaphragm{|atic}"]
  hyperexpanded_lungs:
    terms: ["{hyper|over}{| }{expanded|expansion|inflated|inflation|aerated|aeration}", "{large|increased|high} lung volume"]
  interstitial_shadowing:
    terms: [interstitial, interstitium, "reticul{ar|ation|onodular}", kerley]
    includes: [edema, fibrosis]
  mediastinum_displaced:
    terms: ["{mediastinal|cardiomediastinal|tracheal} {shift|deviation}"]
    pairs:
      - signs: ["shift{|ed}", "deviat{ed|ion}"]
        sites: [mediastinum, trachea, heart]
  medical_devices:
    terms:
      - "{catheter|picc|port|portacath|mediport|tube|drain|stent|clip|staple|suture|shunt}"
      - "{pacemaker|pacer|defibrillator|icd|aicd|generator|stimulator|prosthesis|prosthetic}"
      - "{central|venous|jugular|subclavian|ij} line"
      - "{device|pacing lead|valve replacement}"
    hints: ["{monitor|monitoring|ekg|ecg|overlying} lead", hardware]
  paraspinal_mass:
    terms: ["para{spinal|vertebral} mass"]
  paratracheal_hilar_enlargement:
    terms: ["{|lymph}adenopathy", "{hilar|paratracheal} mass"]
    pairs:
      - signs: ["enlarge{d|ment}", "prominen{t|ce}", fullness, dilated, bulky]
        sites: ["{hilum|hila|hilar|paratracheal}", pulmonary artery, "lymph {|node}"]
  parenchymal_lesion:
    includes: [mass, nodule]
  pleural_abnormality:
    terms: ["{pleural|pleural parenchymal|pleuroparenchymal} {scar|scarring|calcification}", "{fissural|apical|biapical} thickening"]
    includes: [pleural_thickening]
  pleural_effusion:
    includes: [effusion]
  pneumomediastinum:
    terms: [pneumomediastinum, "mediastinal {emphysema|air|gas}"]
  pneumoperitoneum:
    terms: [pneumoperitoneum, "free {|intraperitoneal|subdiaphragmatic} {air|gas}"]
  rib_fracture:
    pairs:
      - signs: ["fractur{e|ed}", broken]
        sites: [rib]
  scoliosis:
    terms: ["{|dextro|levo|kypho|roto}scolio{sis|tic}", "{dextro|levo}curvature"]
    hints: [curvature]
  subcutaneous_emphysema:
    terms: ["{subcutaneous|surgical|soft tissue|chest wall} {emphysema|air|gas}"]
  technical_issue:
    terms: [limited, "rotat{ed|ion}", suboptimal, "under{| }penetrat{ed|ion}", motion, body habitus]
  unfolded_aorta:
    pairs:
      - signs: ["tortuo{us|sity}", "unfold{ed|ing}", "uncoil{ed|ing}", "ecta{sia|tic}"]
        sites: [aorta, "aortic {|arch}"]
  upper_lobe_blood_diversion:
    terms: [congestion, "cephali{z|s}ation", "{vascular|blood flow} redistribution", "upper {lobe|zone} {|blood|venous} diversion"]
    pairs:
      - signs: ["prominen{t|ce}", "engorge{d|ment}", increased, indistinct, congested]
        sites: ["{|pulmonary|lung} {vascular|vasculature|vascularity}", "{|pulmonary} venous"]
    lookalikes: ["engorgement {is|appear} within {normal limits|limits of normal}"]
  volume_loss:
    terms: [volume loss, "loss of {|lung} volume", pneumonectomy]
    hints: [lobectomy]
  widened_mediastinum:
    pairs:
      - signs: ["wide{|ned|ning}", "prominen{t|ce}", "enlarge{d|ment}"]
        sites: [mediastinum, "mediastinal {|contour}"]
