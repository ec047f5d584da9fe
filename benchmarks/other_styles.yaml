# Model-written, model-labelled chest X-ray reports in six styles. No patient, and no clinician's review.
#
# They were written before the built-in labeller's rules, and are for scoring only: never change a
# rule, a setting or one of these reports because of a score here. The same model then wrote the
# rules, so they share its habits, and are easier than another hospital's reports will be.
#
# `present` is what the final report states of this film, old fractures and old tuberculosis
# included. `uncertain` is what it only hedges. Each other finding is absent: denied, resolved,
# removed, only in the history, or not mentioned.
findings:
  - aortic_calcification
  - atelectasis
  - cardiomegaly
  - chest_drain
  - consolidation
  - edema
  - effusion
  - emphysema
  - fibrosis
  - fracture
  - hernia
  - infiltration
  - mass
  - nodule
  - pleural_thickening
  - pneumonia
  - pneumothorax
  - tuberculosis
reports:
  - style: british
    text: "Comparison is made with the film of 3 March. The heart is enlarged (CTR 18/30). There are small bilateral pleural effusions with upper lobe blood diversion. No focal consolidation."
    present: [cardiomegaly, effusion]
  - style: british
    text: "Clinical details: 71M, productive cough, pyrexia. ?LRTI\n\nThere is dense consolidation in the right lower zone with air bronchograms, in keeping with pneumonia. The left lung is clear. Suggest repeat film in 6 weeks after antibiotics."
    present: [consolidation, pneumonia]
  - style: british
    text: "Heart size and mediastinal contours are within normal limits. The lungs and pleural spaces are clear. No free subdiaphragmatic gas."
  - style: british
    text: "AP erect. Even allowing for the projection the heart is enlarged. Perihilar haze and Kerley B lines indicate pulmonary oedema. Shallow effusions blunt both costophrenic angles."
    present: [cardiomegaly, edema, effusion]
  - style: british
    text: "There is a 5 cm spiculated mass in the left upper zone, new since 2019. Appearances are highly suspicious for a primary bronchogenic carcinoma. Urgent referral to the lung MDT is advised. CODE RED."
    present: [mass]
  - style: british
    text: "The lungs are hyperinflated with flattened hemidiaphragms and attenuated upper zone vessels, consistent with emphysema. No collapse or consolidation. Normal cardiac size."
    present: [emphysema]
  - style: british
    text: "Clinical history: tall thin male, sudden pleuritic pain.\nReport: There is a right apical pneumothorax measuring 2.4 cm at the level of the hilum. No mediastinal shift. No rib fracture is identified. ED informed."
    present: [pneumothorax]
  - style: british
    text: "A retrocardiac air-fluid level is due to a moderate hiatus hernia. Lungs clear. The heart is not enlarged."
    present: [hernia]
  - style: british
    text: "The thoracic aorta is unfolded and there is calcification in the aortic knuckle. Heart size is at the upper limit of normal. No active lung lesion."
    present: [aortic_calcification]
  - style: british
    text: "Calcified pleural plaques are seen bilaterally, along with diffuse pleural thickening on the right, in keeping with previous asbestos exposure. No effusion or lung mass."
    present: [pleural_thickening]
  - style: british
    text: "Poor inspiratory effort. Linear atelectasis at both bases. Cardiac size cannot be assessed on this AP projection. No pneumothorax."
    present: [atelectasis]
  - style: british
    text: "Minimally displaced fractures of the left 6th and 7th ribs posterolaterally. No underlying pneumothorax or haemothorax."
    present: [fracture]
  - style: british
    text: "Following a fall. There are fractures of the right 4th to 8th ribs with a moderate haemothorax. I cannot see a pneumothorax."
    present: [effusion, fracture]
  - style: british
    text: "Coarse reticular shadowing at both bases with volume loss, progressed since last year, in keeping with pulmonary fibrosis. Heart size normal. HRCT is recommended."
    present: [fibrosis]
  - style: british
    text: "There is left lower lobe collapse with a sail sign behind the heart. An obstructing central mass cannot be excluded and CT is advised."
    present: [atelectasis]
    uncertain: [mass]
  - style: british
    text: "A faint 8 mm opacity projected over the right fifth anterior rib may be a nipple shadow or a true nodule. Repeat with nipple markers please. Lungs otherwise clear."
    uncertain: [nodule]
  - style: british
    text: "Clinical details: night sweats, weight loss, recent arrival.\nCavitating consolidation in the right upper lobe. The appearances are those of active pulmonary tuberculosis. Please isolate and send sputum for AFB."
    present: [consolidation, tuberculosis]
  - style: british
    text: "The previously noted right basal consolidation has completely resolved. The lungs are now clear. No further follow up is required."
  - style: british
    text: "A left intercostal drain has been sited, its tip at the apex. The pneumothorax is much smaller, with a 5 mm rim remaining. Surgical emphysema is present in the left chest wall."
    present: [chest_drain, pneumothorax]
  - style: british
    text: "Post drain removal film. The right lung remains fully expanded and there is no recurrence of the pneumothorax. Pleural spaces clear."
  - style: british
    text: "White-out of the left hemithorax with the trachea pushed to the right, due to a massive effusion. Right lung clear."
    present: [effusion]
  - style: british
    text: "Ill-defined shadowing at the left base, ?early consolidation ?pneumonia. Heart size normal. No pleural fluid."
    uncertain: [consolidation, pneumonia]
  - style: british
    text: "Multiple rounded nodules of varying size throughout both lungs, consistent with metastases. No bony destruction. No effusions."
    present: [nodule]
  - style: british
    text: "Sternotomy wires and a dual chamber pacemaker are noted. Cardiothoracic ratio is increased at 0.61. No evidence of failure."
    present: [cardiomegaly]
  - style: british
    text: "Referral: known lung mass, on immunotherapy abroad? Old notes unavailable.\n\nNormal cardiomediastinal contour. Both lungs are clear. In particular, no mass is seen."
  - style: british
    text: "Biapical pleural thickening and upper zone fibrotic scarring, unchanged over five years. Nothing to suggest active TB."
    present: [fibrosis, pleural_thickening]
  - style: british
    text: "There is a moderate right-sided pleural effusion with associated passive collapse of the lower lobe. Neither pneumothorax nor pulmonary oedema is evident."
    present: [atelectasis, effusion]
  - style: british
    text: "Wedge fracture of a mid-thoracic vertebra, longstanding. Osteopenic bones. The lungs are clear and the heart is of normal size."
    present: [fracture]
  - style: british
    text: "NG tube passes down the midline, bisects the carina and its tip lies well below the left hemidiaphragm. Safe to feed. Lungs clear."
  - style: british
    text: "Gross cardiomegaly. Calcified, unfolded aorta. The interstitial markings are a little prominent and there could be an element of early oedema. Costophrenic recesses are sharp."
    present: [aortic_calcification, cardiomegaly]
    uncertain: [edema]
  - style: british
    text: "Right middle lobe pneumonia, with consolidation obscuring the right heart border and a small parapneumonic effusion. No cavitation."
    present: [consolidation, effusion, pneumonia]
  - style: british
    text: "Background of bullous emphysema. New 14 mm nodule in the right mid zone. No pneumothorax. Fast-track CT has been arranged."
    present: [emphysema, nodule]
  - style: british
    text: "Reported by reporting radiographer.\nNo acute cardiopulmonary abnormality. No consolidation, collapse or effusion. No pneumothorax. Bony thorax intact."
  - style: british
    text: "There is an old united fracture of the right clavicle. The lungs are clear. Cardiac and hilar outlines are normal."
    present: [fracture]
  - style: british
    text: "Bulky right hilar mass, larger than before. New small right effusion. The left lung remains clear, with no nodules."
    present: [effusion, mass]
  - style: british
    text: "Patchy nodularity in both apices is non-specific, but TB needs to be excluded in this clinical context. Normal heart."
    uncertain: [tuberculosis]
  - style: templated
    text: "LUNGS: Clear.\nPLEURA: Small left effusion. No pneumothorax.\nHEART: Normal in size.\nBONES: No acute abnormality."
    present: [effusion]
  - style: templated
    text: "Pneumothorax: None\nPleural effusion: None\nConsolidation: None\nCardiomegaly: Present\nFracture: None"
    present: [cardiomegaly]
  - style: templated
    text: "Pneumothorax: Yes, right, small\nEffusion: No\nChest tube: Yes\nEdema: No"
    present: [chest_drain, pneumothorax]
  - style: templated
    text: "Nodule: absent. Mass: absent. Effusion: absent. Pneumothorax: absent. Heart size: normal."
  - style: templated
    text: "EXAM: XR CHEST 2 VIEWS\nINDICATION: Dyspnea\nCOMPARISON:\n\nHeart size: Moderately enlarged\nPulmonary edema: Mild\nPleural effusions: Small, bilateral\nPneumothorax: Negative"
    present: [cardiomegaly, edema, effusion]
  - style: templated
    text: "TB SCREENING FILM\nCavitation: Yes\nNodules: Multiple, upper zones\nPleural effusion: No\nActive tuberculosis: Yes"
    present: [nodule, tuberculosis]
  - style: templated
    text: "TB SCREENING FILM\nCavitation: No\nInfiltrate: No\nNodules: No\nPleural effusion: No\nActive tuberculosis: No\nCategory: Normal"
  - style: templated
    text: "Lines/tubes: None.\nLungs: Severe emphysema. No focal airspace disease.\nPleura: Unremarkable.\nHeart/mediastinum: Normal heart size. Aortic arch calcifications.\nOsseous: Demineralized."
    present: [aortic_calcification, emphysema]
  - style: templated
    text: "Support devices: None\nConsolidation: Left lower lobe\nPneumonia: Possible\nEffusion: Not seen\nPneumothorax: Not seen"
    present: [consolidation]
    uncertain: [pneumonia]
  - style: templated
    text: "TRAUMA CHEST\nRib fractures: Left 3-6\nPneumothorax: Left, moderate\nHemothorax: None identified\nMediastinal widening: No"
    present: [fracture, pneumothorax]
  - style: templated
    text: "Airways - patent\nLungs - 9 mm nodule left upper lobe\nPleura - no effusion\nHeart - not enlarged\nSkeleton - no fracture"
    present: [nodule]
  - style: templated
    text: "Atelectasis: Bibasilar, subsegmental.\nConsolidation: No.\nEdema: No.\nEffusion: No.\nCardiac silhouette: Within normal limits."
    present: [atelectasis]
  - style: templated
    text: "HEART: Mildly enlarged.\nMEDIASTINUM: Large hiatal hernia.\nLUNGS: No consolidation or edema.\nPLEURAL SPACES: No fluid or air.\n\nIMPRESSION: No acute disease."
    present: [cardiomegaly, hernia]
  - style: templated
    text: "Pneumothorax [ ]  Effusion [x]  Consolidation [ ]  Cardiomegaly [ ]"
    present: [effusion]
  - style: templated
    text: "HISTORY:\nPneumonia last month, left effusion.\nTECHNIQUE:\nPA and lateral.\nFINDINGS:\nLungs: Clear\nPleura: Normal\nHeart: Normal\nIMPRESSION:\nNormal study."
  - style: templated
    text: "HISTORY: Hemoptysis\nOBSERVATIONS: 6 cm right perihilar mass. No effusion.\nRECOMMENDATION: Contrast CT."
    present: [mass]
  - style: templated
    text: "Parenchymal abnormality: no\nPleural thickening: yes (right lateral wall)\nPleural calcification: no\nCostophrenic angle obliteration: no\nCardiac enlargement: no"
    present: [pleural_thickening]
  - style: templated
    text: "Fibrosis: present, lower zone predominant\nEmphysema: not present\nMass/nodule: not present\nEffusion: not present"
    present: [fibrosis]
  - style: templated
    text: "DEVICES: Right basal pigtail pleural catheter, unchanged.\nPLEURA: Decreased right effusion, now small. Pneumothorax: none.\nLUNGS: Otherwise clear."
    present: [chest_drain, effusion]
  - style: templated
    text: "Pneumothorax: Equivocal, left apex (skin fold?)\nEffusion: Nil\nConsolidation: Nil\nAdvice: expiratory film"
    uncertain: [pneumothorax]
  - style: templated
    text: "Cardiac size: enlarged; Aorta: calcified; Lung fields: clear; Costophrenic angles: free; Bones: intact"
    present: [aortic_calcification, cardiomegaly]
  - style: templated
    text: "Effusion: resolved.\nPneumothorax: resolved.\nChest tube: removed.\nLungs: clear."
  - style: templated
    text: "Diagnosis (referrer): CHF\nFindings: Heart size normal. Patchy right lower lobe infiltrate. No effusion.\nConclusion: Right lower lobe pneumonia."
    present: [infiltration, pneumonia]
  - style: templated
    text: "BONES/SOFT TISSUES: Acute fracture of the distal left clavicle.\nLUNGS/PLEURA: No contusion, effusion, or pneumothorax.\nCARDIOMEDIASTINAL: Normal."
    present: [fracture]
  - style: templated
    text: "Edema = moderate\nEffusion = 0\nPneumothorax = 0\nETT = 4 cm above carina"
    present: [edema]
  - style: templated
    text: "A. Trachea: midline\nB. Lungs: solitary pulmonary nodule, RUL, 12 mm\nC. Heart: normal size; atherosclerotic calcification of the aorta\nD. Diaphragm: normal\nE. Effusions: none"
    present: [aortic_calcification, nodule]
  - style: templated
    text: "Pre-employment radiograph.\nEvidence of tuberculosis: None.\nCardiac enlargement: None.\nOther abnormality: None.\nFit for work."
  - style: templated
    text: "RIGHT LUNG: Clear.\nLEFT LUNG: Compressive atelectasis at the base.\nRIGHT PLEURA: No effusion.\nLEFT PLEURA: Moderate effusion."
    present: [atelectasis, effusion]
  - style: templated
    text: "WET READ: No acute process.\n\nFINAL REPORT\nINDICATION: Post biopsy.\nFINDINGS: Tiny left apical pneumothorax. No effusion.\nIMPRESSION: Tiny left apical pneumothorax, not noted on the preliminary read."
    present: [pneumothorax]
  - style: templated
    text: "PRELIMINARY REPORT: Right lower lobe pneumonia.\n\nFINAL REPORT:\nThe density at the right base is overlying breast tissue. The lungs are clear. No pneumonia."
  - style: templated
    text: "Reason for exam: evaluate pneumothorax after line placement\nLine: right IJ, tip in SVC\nPneumothorax: no\nHeart: stable cardiomegaly"
    present: [cardiomegaly]
  - style: templated
    text: "Lung volumes: Increased\nEmphysema: Marked\nPneumothorax:\n   Moderate on the right\nPleural effusion:\n   None"
    present: [emphysema, pneumothorax]
  - style: templated
    text: "Consolidation (Y/N): Y\nEffusion (Y/N): Y\nPneumothorax (Y/N): N\nFracture (Y/N): N"
    present: [consolidation, effusion]
  - style: templated
    text: "Mediastinum: Right paratracheal fullness, mass not excluded.\nLungs: No nodules.\nPleura: Normal.\nHeart: Normal."
    uncertain: [mass]
  - style: lists
    text: "IMPRESSION:\n1. Cardiomegaly.\n2. Moderate interstitial pulmonary edema.\n3. Small bilateral pleural effusions.\n4. No pneumothorax."
    present: [cardiomegaly, edema, effusion]
  - style: lists
    text: "- no pneumothorax\n- healing right 9th rib fracture\n- bibasal atelectasis\n- heart size normal"
    present: [atelectasis, fracture]
  - style: lists
    text: "1) Left lower lobe mass, 4.2 cm 2) Several satellite nodules 3) No effusion 4) No destructive bone lesion"
    present: [mass, nodule]
  - style: lists
    text: "Negative for:\n- pneumothorax\n- pleural effusion\n- consolidation\n- displaced fracture"
  - style: lists
    text: "* Multifocal pneumonia, worse on the right\n* Trace right effusion\n* No cavitation or pneumothorax"
    present: [effusion, pneumonia]
  - style: lists
    text: "Chronic findings: emphysema, aortic calcification, small hiatal hernia. Acute findings: none."
    present: [aortic_calcification, emphysema, hernia]
  - style: lists
    text: "1. Right chest tube in place.\n2. Residual small right pneumothorax.\n3. Multiple right rib fractures.\n4. Extensive subcutaneous emphysema."
    present: [chest_drain, fracture, pneumothorax]
  - style: lists
    text: "No focal consolidation, pleural effusion, pulmonary edema, suspicious nodule, mass, or pneumothorax."
  - style: lists
    text: "No pneumothorax, small left pleural effusion, normal heart size."
    present: [effusion]
  - style: lists
    text: "Enlarged heart, left basilar atelectasis, no edema, no effusions."
    present: [atelectasis, cardiomegaly]
  - style: lists
    text: "a. Basal fibrosis, stable.\nb. 7 mm right apical nodule, stable for 3 years.\nc. Nothing acute."
    present: [fibrosis, nodule]
  - style: lists
    text: "Impression:\n1. Retrocardiac opacity: atelectasis versus pneumonia.\n2. No effusion.\n3. Heart normal."
    uncertain: [atelectasis, pneumonia]
  - style: lists
    text: "• Old left rib fractures\n• Adjacent pleural thickening\n• Lungs clear\n• No pleural effusion"
    present: [fracture, pleural_thickening]
  - style: lists
    text: "Conclusions:\nI. Miliary tuberculosis.\nII. No pleural collection.\nIII. Normal cardiac shadow."
    present: [tuberculosis]
  - style: lists
    text: "1. Resolution of left pleural effusion.\n2. New lingular consolidation.\n3. Interval removal of left chest tube without pneumothorax."
    present: [consolidation]
  - style: lists
    text: "Problems seen -- heart enlargement; calcified aortic arch; scoliosis. Not seen -- effusion; infiltrate."
    present: [aortic_calcification, cardiomegaly]
  - style: lists
    text: "1 Bilateral perihilar infiltrates\n2 No effusion\n3 No pneumothorax\n4 Normal cardiothymic silhouette"
    present: [infiltration]
  - style: lists
    text: "1. Large left hydropneumothorax.\n2. Rightward mediastinal shift, concerning for tension.\n3. Findings called to the ED."
    present: [effusion, pneumothorax]
  - style: lists
    text: "- Large paraesophageal hernia\n- Adjacent compressive atelectasis\n- No aspiration pneumonia"
    present: [atelectasis, hernia]
  - style: lists
    text: "1. Right upper lobe nodule, 2.1 cm.\n2. Possible left hilar mass.\n3. CT recommended."
    present: [nodule]
    uncertain: [mass]
  - style: lists
    text: "Pertinent negatives: pneumothorax, effusion, fracture. Lungs are clear."
  - style: lists
    text: "1. ETT, NG tube, Swan-Ganz catheter and bilateral chest tubes in standard positions. 2. Mild pulmonary edema. 3. No pneumothorax or sizeable effusion."
    present: [chest_drain, edema]
  - style: lists
    text: "(1) COPD with advanced emphysematous change (2) superimposed left lower lobe pneumonia (3) no CHF"
    present: [emphysema, pneumonia]
  - style: lists
    text: "1. Sternal fracture on the lateral view.\n2. No mediastinal widening.\n3. No pleural fluid."
    present: [fracture]
  - style: lists
    text: "- Globular enlargement of the cardiac silhouette, pericardial effusion possible\n- Questionable tiny left pleural effusion\n- Lungs clear"
    present: [cardiomegaly]
    uncertain: [effusion]
  - style: lists
    text: "1. Fractured uppermost sternal wire.\n2. Clear lungs.\n3. Normal heart size."
  - style: lists
    text: "Findings, in order of importance:\n   i) RLL consolidation\n  ii) right effusion\n iii) plate atelectasis on the left"
    present: [atelectasis, consolidation, effusion]
  - style: lists
    text: "- Atheromatous calcification of the arch of the aorta\n- Calcified granuloma left base\n- No mass, effusion or consolidation"
    present: [aortic_calcification]
  - style: lists
    text: "1. Combined pulmonary fibrosis and emphysema.\n2. No superimposed pneumonia."
    present: [emphysema, fibrosis]
  - style: lists
    text: "1. Anterior mediastinal mass. Differential: thymoma, lymphoma, teratoma.\n2. Lungs and pleura clear."
    present: [mass]
  - style: lists
    text: "1. Sequelae of old pulmonary tuberculosis with right apical fibrosis.\n2. Blunted right angle: scarring or a little pleural fluid."
    present: [fibrosis, tuberculosis]
    uncertain: [effusion]
  - style: lists
    text: "1. Bilateral pneumothoraces, right greater than left.\n2. Pneumomediastinum.\n3. No fractures."
    present: [pneumothorax]
  - style: lists
    text: "- scattered subcentimetre nodules\n- left apical pleural cap / thickening\n- heart and hila normal"
    present: [nodule, pleural_thickening]
  - style: icu
    text: "Portable AP. ETT 3.5 cm above the carina. Right IJ CVC at the cavoatrial junction. Worsening pulmonary edema. Layering bilateral effusions with bibasilar atelectasis. No pneumothorax."
    present: [atelectasis, edema, effusion]
  - style: icu
    text: "POD 1 CABG. Mediastinal drains and left pleural drain unchanged. Extubated. No ptx. Lungs grossly clear. Expected postoperative mediastinal contour."
    present: [chest_drain]
  - style: icu
    text: "Since 04:10 the right chest tube has been pulled. There is a new small right apical pneumothorax. Remaining lines unchanged."
    present: [pneumothorax]
  - style: icu
    text: "Left thoracostomy tube remains. The previously seen left pneumothorax is no longer visible. No new opacity."
    present: [chest_drain]
  - style: icu
    text: "No significant change in the moderate cardiomegaly and the small left pleural effusion. Tracheostomy and PICC are stable."
    present: [cardiomegaly, effusion]
  - style: icu
    text: "Day 6 ventilated. Increasing right lower lobe consolidation, which may reflect aspiration or ventilator-associated pneumonia. OGT courses below the diaphragm."
    present: [consolidation]
    uncertain: [pneumonia]
  - style: icu
    text: "ETT is in the right main bronchus with complete collapse of the left lung. Retract by 4 cm. Discussed with the bedside nurse."
    present: [atelectasis]
  - style: icu
    text: "Diffuse bilateral alveolar infiltrates compatible with ARDS, not improved. VV ECMO cannulae unchanged. No pneumothorax or pneumomediastinum."
    present: [infiltration]
  - style: icu
    text: "Interval placement of a right pigtail catheter with near-complete drainage of the right effusion; a small amount persists. No post-procedure pneumothorax."
    present: [chest_drain, effusion]
  - style: icu
    text: "Pulmonary edema has cleared. Heart remains enlarged. IABP marker projects 2 cm below the aortic knob."
    present: [cardiomegaly]
  - style: icu
    text: "Supine trauma film. Deep sulcus sign on the left from an anterior pneumothorax despite two chest drains. Flail segment with left 4th-9th rib fractures."
    present: [chest_drain, fracture, pneumothorax]
  - style: icu
    text: "Left subclavian line placed, tip in the lower SVC. No evidence of procedure-related pneumothorax. Lungs remain clear."
  - style: icu
    text: "Low lung volumes. Dense retrocardiac atelectasis persists. A small left effusion would be difficult to exclude. Lines and tubes as before."
    present: [atelectasis]
    uncertain: [effusion]
  - style: icu
    text: "LVAD and AICD in situ. Severe enlargement of the cardiac silhouette is unchanged. Mild edema, slightly improved. No large effusion."
    present: [cardiomegaly, edema]
  - style: icu
    text: "Known left lower lobe pneumonia is slightly better. The left effusion has not resolved. Dobhoff tip in the stomach."
    present: [effusion, pneumonia]
  - style: icu
    text: "Chest tube to water seal. No increase in the small right apical pneumothorax. Subcutaneous emphysema is decreasing."
    present: [chest_drain, pneumothorax]
  - style: icu
    text: "Interval extubation and removal of the enteric tube and both pleural drains. No pneumothorax. The small effusions seen yesterday have resolved."
  - style: icu
    text: "Compared to prior, there is little change: big heart, bilateral pleural effusions, and atelectasis at the bases. No new consolidation."
    present: [atelectasis, cardiomegaly, effusion]
  - style: icu
    text: "A thin line at the right apex is probably a skin fold, although a small pneumothorax is not ruled out. Repeat upright film is suggested. ETT satisfactory."
    uncertain: [pneumothorax]
  - style: icu
    text: "Rapid development of bat-wing opacities, representing flash pulmonary oedema. Vascath tip in the right atrium. Heart size normal."
    present: [edema]
  - style: icu
    text: "Right empyema with loculated pleural fluid, large-bore drain in situ. Adjacent consolidation is unchanged. Left lung clear."
    present: [chest_drain, consolidation, effusion]
  - style: icu
    text: "Ventilated patient with severe emphysema. New large right tension pneumothorax with depression of the hemidiaphragm. Phoned through at 03:12."
    present: [emphysema, pneumothorax]
  - style: icu
    text: "NICU day 2. UAC at T7, UVC at the inferior cavoatrial junction. Lungs well aerated after surfactant. No air leak, no effusion."
  - style: icu
    text: "s/p RUL lobectomy. Two right apical chest tubes. No definite pneumothorax. Minor left basilar atelectasis."
    present: [atelectasis, chest_drain]
  - style: icu
    text: "Rotated. Tip of the new dialysis catheter is in the SVC. Moderate right pleural effusion is larger. Heavily calcified aorta. No pneumothorax is appreciated."
    present: [aortic_calcification, effusion]
  - style: icu
    text: "Post cardiac arrest. Several anterior rib fractures from CPR. Diffuse pulmonary edema. Defibrillator pads overlie the chest."
    present: [edema, fracture]
  - style: icu
    text: "Bilateral opacities could be edema or multifocal pneumonia. Right upper lobe atelectasis is new. ETT 5 cm from carina."
    present: [atelectasis]
    uncertain: [edema, pneumonia]
  - style: icu
    text: "Stent in the left main bronchus. The known left hilar mass and postobstructive atelectasis look the same. No pneumothorax after bronchoscopy."
    present: [atelectasis, mass]
  - style: icu
    text: "Following thoracentesis the left effusion is smaller. Pneumothorax is not present."
    present: [effusion]
  - style: icu
    text: "Pericardial drain and a left basal chest drain. The cardiac silhouette is still enlarged but smaller than yesterday. Pleural spaces are dry."
    present: [cardiomegaly, chest_drain]
  - style: icu
    text: "Proned. Widespread consolidation from COVID pneumonia, worse than on admission. No barotrauma."
    present: [consolidation, pneumonia]
  - style: icu
    text: "The nasogastric tube is coiled within an intrathoracic stomach in a large hiatal hernia. Do not feed. No aspiration changes."
    present: [hernia]
  - style: icu
    text: "Neutropenic. New bilateral pulmonary nodules with ill-defined margins. Small effusions. Hickman line tip at the cavoatrial junction."
    present: [effusion, nodule]
  - style: icu
    text: "Right-sided pneumothorax seen on the 06:00 film has fully re-expanded. Right ICD has been withdrawn. Lungs clear."
  - style: terse
    text: "NAD."
  - style: terse
    text: "Normal chest."
  - style: terse
    text: "RLL pneumonia."
    present: [pneumonia]
  - style: terse
    text: "L effusion. No PTX."
    present: [effusion]
  - style: terse
    text: "Cardiomegaly + pulm edema."
    present: [cardiomegaly, edema]
  - style: terse
    text: "Sm R apical ptx"
    present: [pneumothorax]
  - style: terse
    text: "# L 5th rib. No pneumo."
    present: [fracture]
  - style: terse
    text: "Neg for infiltrate, effusion, ptx."
  - style: terse
    text: "Bibasilar atx, o/w clear."
    present: [atelectasis]
  - style: terse
    text: "Emphysema. Nil acute."
    present: [emphysema]
  - style: terse
    text: "LUL nodule - needs CT"
    present: [nodule]
  - style: terse
    text: "?RML pneumonia"
    uncertain: [pneumonia]
  - style: terse
    text: "Heart big. Lungs clear."
    present: [cardiomegaly]
  - style: terse
    text: "Calcified aorta. Otherwise neg."
    present: [aortic_calcification]
  - style: terse
    text: "Active TB RUL."
    present: [tuberculosis]
  - style: terse
    text: "CM, bilat effusions, no consolidation"
    present: [cardiomegaly, effusion]
  - style: terse
    text: "Hiatus hernia only."
    present: [hernia]
  - style: terse
    text: "Large RUL mass!"
    present: [mass]
  - style: terse
    text: "ICD in situ, lung up, no ptx"
    present: [chest_drain]
  - style: terse
    text: "L basal consol. F/u 6/52."
    present: [consolidation]
  - style: terse
    text: "Clavicle fx, right. Lungs ok."
    present: [fracture]
  - style: terse
    text: "LLL infiltrate, new."
    present: [infiltration]
  - style: terse
    text: "No TB."
  - style: terse
    text: "Fibrosis, no change."
    present: [fibrosis]
  - style: terse
    text: "R pleural thickening, old."
    present: [pleural_thickening]
  - style: terse
    text: "Poss. tiny R effusion"
    uncertain: [effusion]
  - style: terse
    text: "Effusion gone."
  - style: terse
    text: "PTX persists, chest tube kinked"
    present: [chest_drain, pneumothorax]
  - style: terse
    text: "Enlarged heart w/ aortic calcs, w/o edema"
    present: [aortic_calcification, cardiomegaly]
  - style: terse
    text: "Effusion (+), pneumothorax (-), mass (-)"
    present: [effusion]
  - style: terse
    text: "Coin lesion R base."
    present: [nodule]
  - style: terse
    text: "Wet lungs - florid oedema."
    present: [edema]
  - style: dictated
    text: "okay this is a two view chest on a sixty year old with shortness of breath there is a moderate sized right pleural effusion the left lung is clear i do not see a pneumothorax heart size is normal end of dictation"
    present: [effusion]
  - style: dictated
    text: "The heart is, I would say, mildly to moderately enlarged, and the aorta shows a fair amount of calcium in its wall. I don't see any evidence for congestive failure or pneumonia."
    present: [aortic_calcification, cardiomegaly]
  - style: dictated
    text: "PA and lateral views of the chest were obtained period there is an infiltrate in the lingula comma consistent with pneumonia period no effusion period"
    present: [infiltration, pneumonia]
  - style: dictated
    text: "I have been asked to comment on whether there is a pneumothorax. There is not. The lungs are well expanded and clear, and the heart is normal."
  - style: dictated
    text: "Comparing with the outside study that the patient brought along, the small nodule in the left lower lobe has not changed in size, and I see no new nodules and no pleural fluid."
    present: [nodule]
  - style: dictated
    text: "There is a large, lobulated soft tissue mass occupying the right hilum which has produced atelectasis of the middle lobe, and frankly this is a carcinoma until proven otherwise."
    present: [atelectasis, mass]
  - style: dictated
    text: "Careful review of the ribs shows a subtle nondisplaced fracture of the right tenth rib, which corresponds to the marker. There's no associated pneumothorax and there isn't any effusion."
    present: [fracture]
  - style: dictated
    text: "The lungs are emphysematous. There is a vague density overlying the left second rib, and I am not sure whether this is a nodule or simply the costochondral junction. Lordotic view would help."
    present: [emphysema]
    uncertain: [nodule]
  - style: dictated
    text: "The patient has a history of tuberculosis treated in childhood and a remote pneumothorax. Today's examination shows clear lungs, sharp angles and a heart of normal size."
  - style: dictated
    text: "There is a left sided effusion, correction, there is no effusion. There is a left sided pneumothorax of about twenty percent. Heart and mediastinum are unremarkable."
    present: [pneumothorax]
  - style: dictated
    text: "Once again we see the heart to be enlarged, and there is now fluid in both pleural spaces together with interstitial edema, so the overall picture is one of decompensated heart failure."
    present: [cardiomegaly, edema, effusion]
  - style: dictated
    text: "What was thought on the portable film to be a mass behind the heart turns out on the lateral view to be a hiatal hernia. Lungs are free of infiltrate."
    present: [hernia]
  - style: dictated
    text: "As before, there are extensive fibrotic changes with honeycombing at the periphery of both lungs, but I cannot identify any superimposed consolidation or any effusion."
    present: [fibrosis]
  - style: dictated
    text: "THERE IS AN AREA OF CONSOLIDATION IN THE SUPERIOR SEGMENT OF THE LEFT LOWER LOBE WHICH IN\nTHIS CLINICAL SETTING REPRESENTS PNEUMONIA. THERE IS NO\nPLEURAL EFFUSION. THE HEART IS NOT\nENLARGED."
    present: [consolidation, pneumonia]
  - style: dictated
    text: "Some streaky densities at the lung bases are felt to be atelectasis rather than pneumonia. Nothing else of note."
    present: [atelectasis]
  - style: dictated
    text: "Please note that nondisplaced rib fractures may be occult on radiographs. None is seen today. The lungs are clear, without effusion or pneumothorax."
  - style: dictated
    text: "The left costophrenic angle is blunted. There is certainly some pleural thickening along the lateral wall and there might also be a small amount of effusion. Decubitus views could sort this out."
    present: [pleural_thickening]
    uncertain: [effusion]
  - style: dictated
    text: "Thank you for referring this gentleman. His film shows bilateral upper lobe infiltrates with a thick walled cavity on the left, typical of reactivation tuberculosis. I have telephoned your office."
    present: [infiltration, tuberculosis]
  - style: dictated
    text: "the tube that was put into the right pleural space last night is in good position um the pneumothorax is a bit smaller but it is still there no fluid"
    present: [chest_drain, pneumothorax]
  - style: dictated
    text: "Incidental note is made of dense atherosclerotic plaque calcification along the descending thoracic aorta and of a compression fracture at T12, age unknown. The lungs show no active disease."
    present: [aortic_calcification, fracture]
  - style: dictated
    text: "The trachea is midline with no mass effect upon it. There is degenerative change in the shoulder with a probable joint effusion. Lungs are clear and heart size is normal."
  - style: dictated
    text: "Although the lungs are clear and there is no effusion, the transverse diameter of the heart is increased, well beyond half of that of the chest."
    present: [cardiomegaly]
  - style: dictated
    text: "Addendum: on further review with the thoracic surgeon there is a 3.5 cm mass hidden behind the left first rib. The original report, which read no acute disease, is amended accordingly."
    present: [mass]
  - style: dictated
    text: "The findings at the right base are subtle, but in a patient with fever an early pneumonia would be a consideration. No effusion is seen. Heart size is normal."
    uncertain: [pneumonia]
  - style: dictated
    text: "This long-term smoker again demonstrates changes of emphysema. Since May a nodular opacity has appeared in the right upper lobe, measuring eleven millimeters. There is no adenopathy."
    present: [emphysema, nodule]
  - style: dictated
    text: "The pneumonia that was present in January has cleared up entirely, although a little pleural effusion lingers on the left."
    present: [effusion]
  - style: dictated
    text: "I think most of what we are seeing is pulmonary edema, but I can't rule out an underlying pneumonia, and a film after diuresis would be worthwhile."
    present: [edema]
    uncertain: [pneumonia]
  - style: dictated
    text: "Not only is there a displaced fracture of the left scapula, there is also a shallow pneumothorax on the same side. No hemothorax."
    present: [fracture, pneumothorax]
  - style: dictated
    text: "If there is continuing concern for a pulmonary nodule or an occult fracture, CT would be more sensitive. The present radiographs are normal."
  - style: dictated
    text: "Elderly kyphotic patient. There's enlargement of the heart, a rim of calcification outlines the aortic arch, and a sliding hiatal hernia is again noted, all of which were there before."
    present: [aortic_calcification, cardiomegaly, hernia]
  - style: dictated
    text: "Calcified scars in both apices with overlying pleural thickening are the result of healed tuberculosis. I see no cavity and no fresh infiltrate."
    present: [pleural_thickening, tuberculosis]
  - style: dictated
    text: "She is two days out from her operation and the left chest tube is still in. There's a small effusion on that side with the usual amount of atelectasis, and no pneumothorax that I can find."
    present: [atelectasis, chest_drain, effusion]
